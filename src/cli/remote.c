/* Operands that name sessions, and the URLs for them. */
#include "cli/remote.h"

#include <string.h>

#include "base/percent.h"

void remote_parse(struct remote *remote, const char *operand)
{
    bool is_local = *operand == ':';
    for (const char *c = operand; *c; c++) {
        is_local |= *c == '/';
        if (*c == ':' && !is_local) {
            bool from_home = c[1] == '~' && (!c[2] || c[2] == '/');
            remote->path = from_home ? c + 2 + strspn(c + 2, "/") : c + 1;
            return;
        }
        c += c[0] == '\\' && c[1] == ':';
        buf_append(&remote->session, c, 1);
    }
}

void remote_free(struct remote *remote)
{
    buf_free(&remote->session);
}

void remote_session_url(struct buf *url, const char *session)
{
    buf_puts(url, "/v1/sessions/");
    percent_encode(url, session, "");
}

void remote_file_url(struct buf *url, const char *session, const char *path)
{
    remote_session_url(url, session);
    buf_puts(url, "/files/");
    percent_encode(url, path, "/");
}

int remote_delete_session(struct connection *connection, const char *session, struct error *err)
{
    cleanup_buf struct buf url = {0};
    remote_session_url(&url, session);
    return buf_check(&url, err) < 0
               ? -1
               : connection_call(connection, "DELETE", url.data, NULL, NULL, err);
}

static int decline_file(void *is_file, int64_t size, mode_t mode, struct error *err)
{
    (void)size, (void)mode;
    *(bool *)is_file = true;
    return error_set(err, ERROR_CANCELLED, "the file is not wanted");
}

int remote_get(struct connection *connection, const char *session, const char *path,
               const struct download *download, json_t **listing, struct error *err)
{
    bool declined = false;
    const struct download decline = {.begin = decline_file, .context = &declined};
    cleanup_buf struct buf url = {0};
    remote_file_url(&url, session, path);
    if (buf_check(&url, err) < 0)
        return -1;
    int result =
        connection_download(connection, url.data, download ? download : &decline, listing, err);
    return declined ? 0 : result;
}

int remote_entry_name(const json_t *entry, struct buf *name, struct error *err)
{
    const char *escaped = json_get_text(entry, "escaped_name");
    size_t start = name->length;
    if (!*escaped)
        buf_puts(name, json_get_text(entry, "name"));
    else if (percent_decode(name, escaped, strlen(escaped), err) < 0)
        return -1;
    const char *text = buf_text(name) + start;
    if (!*text || strchr(text, '/') || strcmp(text, ".") == 0 || strcmp(text, "..") == 0)
        return error_set(err, ERROR_INVALID, "the listing holds the impossible name \"%s\"", text);
    return buf_check(name, err);
}

void path_last_name(struct buf *out, const char *path)
{
    const char *end = path + strlen(path);
    while (end > path && end[-1] == '/')
        end--;
    const char *slash = memrchr(path, '/', (size_t)(end - path));
    const char *name = slash ? slash + 1 : path;
    size_t length = (size_t)(end - name);
    if (!length || (length == 2 && strncmp(name, "..", 2) == 0))
        buf_puts(out, ".");
    else
        buf_append(out, name, length);
}

void path_join(struct buf *out, const char *name)
{
    if (out->length && out->data[out->length - 1] != '/')
        buf_puts(out, "/");
    buf_puts(out, name);
}
