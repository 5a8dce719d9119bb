/* Operands that name sessions, and the URLs for them. */
#include "cli/remote.h"

#include <string.h>
#include <sys/stat.h>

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

/* A call about a turn runs to its end whatever signal comes: a turn that we opened without hearing
 * of it, or did not end, would shut everybody out of the session until it timed out. */
static int post_turn(struct connection *connection, const char *session, const char *outcome,
                     int idle_seconds, json_t **reply, struct error *err)
{
    cleanup_buf struct buf url = {0};
    remote_session_url(&url, session);
    buf_puts(&url, "/turns");
    if (outcome)
        buf_printf(&url, "/%s/end", buf_text(&connection->turn));
    cleanup_json json_t *body = json_pack("{s:s*, s:o*}", "outcome", outcome, "idle_seconds",
                                          idle_seconds ? json_integer(idle_seconds) : NULL);
    if (url.failed || !body)
        return error_no_memory(err);
    bool interruptible = connection->interruptible;
    connection->interruptible = false;
    int result = connection_call(connection, "POST", url.data, body, reply, err);
    connection->interruptible = interruptible;
    return result;
}

int remote_begin_turn(struct connection *connection, const char *session, int idle_seconds,
                      struct error *err)
{
    cleanup_json json_t *reply = NULL;
    if (post_turn(connection, session, NULL, idle_seconds, &reply, err) < 0)
        return -1;
    percent_encode(&connection->turn, json_get_text(reply, "turn"), "");
    return 0;
}

int remote_end_turn(struct connection *connection, const char *session, bool ok, json_t **reply,
                    struct error *err)
{
    int result = post_turn(connection, session, ok ? "ok" : "failed", 0, reply, err);
    buf_free(&connection->turn);
    return result;
}

static ssize_t read_nothing(void *context, char *data, size_t size, struct error *err)
{
    (void)context, (void)data, (void)size, (void)err;
    return 0;
}

int remote_put(struct connection *connection, const char *session, const char *path, mode_t mode,
               const struct http_upload *upload, json_t **reply, struct error *err)
{
    static const struct http_upload nothing = {.read = read_nothing};
    cleanup_buf struct buf url = {0};
    remote_file_url(&url, session, path);
    if (!upload) {
        path_join(&url, "");
        mode |= S_IRWXU; /* or it could not be filled */
    }
    buf_printf(&url, "?mode=%o", mode & ACCESSPERMS);
    if (connection->turn.length)
        buf_printf(&url, "&turn=%s", connection->turn.data);
    if (buf_check(&url, err) < 0)
        return -1;
    return connection_upload(connection, url.data, upload ? upload : &nothing, reply, err);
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
    if (connection->turn.length)
        buf_printf(&url, "?turn=%s", connection->turn.data);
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
