/* A sandbox's files: their bytes by /files, and all else by filesystem.Filesystem. */
#include <stdio.h>
#include <string.h>

#include "base/percent.h"
#include "base/random.h"
#include "base/timestamp.h"
#include "base/utf8.h"
#include "base/util.h"
#include "sandbox/e2b/call.h"
#include "sandbox/e2b/output.h"
#include "sandbox/listing.h"
#include "wire/messages.h"

#define FILESYSTEM "/filesystem.Filesystem/"
#define TRANSFER_PATIENCE_MS INT64_C(900000)
#define TRANSFER_SILENCE_MS 120000

/* What the provider gives to what it creates. */
#define FILE_MODE 0644
#define FOLDER_MODE 0755

/* Makes the path absolute, and sees that the sandbox will last for a transfer. */
static int prepare(struct remote_sandbox *sandbox, const char *path, struct buf *absolute,
                   struct error *err)
{
    if (!utf8_is_valid(path, strlen(path)))
        return error_set(err, ERROR_INVALID, "the e2b provider takes only names that are UTF-8");
    buf_puts(absolute, SANDBOX_HOME);
    if (strcmp(path, ".") != 0)
        buf_printf(absolute, "/%s", path);
    return buf_check(absolute, err) < 0 ? -1
                                        : remote_keep_running(sandbox, TRANSFER_PATIENCE_MS, err);
}

/* Proto3 writes a 64-bit number as a string, and may leave out a zero. */
static int64_t number_in(const json_t *object, const char *name)
{
    const char *text = json_get_text(object, name);
    int64_t number = *text ? strtoll(text, NULL, 10) : json_get_integer(object, name);
    return MAX(number, 0);
}

/* A link has its target's type, and `target` set. Borrows from `given`. */
static struct manifest_entry read_entry(const json_t *given)
{
    const char *type = json_get_text(given, "type");
    int64_t modified_ms = timestamp_parse(json_get_text(given, "modifiedTime"), NULL);
    struct manifest_entry entry = {.path = json_get_text(given, "name"),
                                   .type = strcmp(type, "FILE_TYPE_FILE") == 0        ? ENTRY_FILE
                                           : strcmp(type, "FILE_TYPE_DIRECTORY") == 0 ? ENTRY_FOLDER
                                                                                      : ENTRY_FIFO,
                                   .mode = (uint32_t)(number_in(given, "mode") & 0777),
                                   .modified.tv_sec = MAX(modified_ms, 0) / 1000,
                                   .target = json_get_text(given, "symlinkTarget")};
    if (entry.type == ENTRY_FILE)
        entry.size = (uint64_t)number_in(given, "size");
    return entry;
}

/* Fills in the type, the mode and the size. */
static int examine(struct remote_sandbox *sandbox, const char *path, struct manifest_entry *entry,
                   struct error *err)
{
    cleanup_json json_t *reply = NULL;
    if (remote_rpc(sandbox, FILESYSTEM "Stat", json_pack("{s:s}", "path", path), &reply, err) < 0)
        return err->kind == ERROR_NOT_FOUND
                   ? error_set(err, ERROR_NOT_FOUND, "there is no file %.300s", path)
                   : -1;
    struct manifest_entry found = read_entry(json_object_get(reply, "entry"));
    *entry = (struct manifest_entry){.type = found.type, .mode = found.mode, .size = found.size};
    return 0;
}

static int list(struct remote_sandbox *sandbox, const char *path, const struct file_sink *sink,
                struct error *err)
{
    cleanup_json json_t *reply = NULL;
    if (remote_rpc(sandbox, FILESYSTEM "ListDir", json_pack("{s:s, s:i}", "path", path, "depth", 1),
                   &reply, err) < 0)
        return -1;
    const json_t *given = json_object_get(reply, "entries");
    cleanup_json json_t *listing = listing_new();
    for (size_t i = 0; i < json_array_size(given); i++) {
        struct manifest_entry entry = read_entry(json_array_get(given, i));
        /* A client that copies a folder joins these names to a path of its own. */
        if (strchr(entry.path, '/') || !*entry.path || strcmp(entry.path, ".") == 0 ||
            strcmp(entry.path, "..") == 0)
            return remote_malformed(err, "a listing with a name that no file can have");
        if (*entry.target)
            entry.type = ENTRY_SYMLINK;
        if (!listing_add(listing, entry.path, &entry))
            break;
    }
    return sink->list(sink->context, listing, err);
}

static struct remote_call transfer(struct remote_sandbox *sandbox, const char *method,
                                   const char *path, struct buf *url)
{
    buf_puts(url, "/files?username=user&path=");
    percent_encode(url, path, "");
    return (struct remote_call){.remote = sandbox->remote,
                                .sandbox = sandbox,
                                .port = REMOTE_PORT_ENVD,
                                .method = method,
                                .path = url->data,
                                .patience_ms = TRANSFER_PATIENCE_MS,
                                .silence_ms = TRANSFER_SILENCE_MS};
}

struct download {
    const struct file_sink *sink;
    int mode;
    int64_t limit;
    int64_t left;
};

static int begin_download(void *context, const char *head, struct error *err)
{
    struct download *download = context;
    int64_t declared = http_head_number(head, "Content-Length", 10);
    if (declared >= 0)
        download->left = declared;
    if (download->left > download->limit)
        return error_set(err, ERROR_TOO_LARGE, "the file is larger than SANDBOX_WORKER_DISK_BYTES");
    return download->sink->begin(download->sink->context, download->left, download->mode, err);
}

/* No more than it held when we looked: a background process may still be writing. */
static int pass_download(void *context, const char *data, size_t length, struct error *err)
{
    struct download *download = context;
    size_t wanted = MIN(length, (size_t)download->left);
    download->left -= (int64_t)wanted;
    if (wanted && download->sink->write(download->sink->context, data, wanted, err) < 0)
        return -1;
    return wanted < length;
}

static int read_path(struct remote_sandbox *sandbox, const char *path, const struct file_sink *sink,
                     struct error *err)
{
    struct manifest_entry entry;
    if (examine(sandbox, path, &entry, err) < 0)
        return -1;
    if (entry.type == ENTRY_FOLDER)
        return list(sandbox, path, sink, err);
    if (entry.type != ENTRY_FILE || !sink->begin)
        return error_set(err, ERROR_INVALID, "%.300s is not %sa folder", path,
                         sink->begin ? "a file or " : "");

    struct download download = {sink, (int)entry.mode,
                                sandbox->remote->base.settings->worker_disk_bytes,
                                (int64_t)entry.size};
    cleanup_buf struct buf url = {0};
    struct remote_call call = transfer(sandbox, "GET", path, &url);
    call.repeatable = true;
    call.on_head = begin_download;
    call.on_data = pass_download;
    call.context = &download;
    if (buf_check(&url, err) < 0 || remote_call(&call, err) < 0)
        return -1;
    return download.left ? error_set(err, ERROR_CONFLICT, "%.300s shrank while it was read", path)
                         : 0;
}

int remote_read_file(struct sandbox *handle, const char *path, const struct file_sink *sink,
                     struct error *err)
{
    struct remote_sandbox *sandbox = remote_sandbox_of(handle);
    cleanup_buf struct buf absolute = {0};
    if (prepare(sandbox, path, &absolute, err) < 0)
        return -1;
    return remote_checked(sandbox, read_path(sandbox, absolute.data, sink, err), err);
}

/* A form with one file, which is the kind of upload that every version of E2B takes. */
struct form {
    const struct file_source *source; /* NULL once it has ended */
    char boundary[33];
    struct buf framing; /* what goes out before any more of the file */
    int64_t room;
};

static void form_free(struct form *form)
{
    buf_free(&form->framing);
}

static ssize_t read_form(void *context, char *data, size_t size, struct error *err)
{
    struct form *form = context;
    if (form->source && !form->framing.length) {
        ssize_t got = form->source->read(form->source->context, data, size, err);
        if (got > 0 && (form->room -= got) < 0)
            return error_set(err, ERROR_TOO_LARGE,
                             "the file is larger than SANDBOX_WORKER_DISK_BYTES");
        if (got)
            return got;
        form->source = NULL;
        buf_printf(&form->framing, "\r\n--%s--\r\n", form->boundary);
    }
    size = MIN(size, form->framing.length);
    memcpy(data, buf_text(&form->framing), size);
    buf_consume(&form->framing, size);
    return buf_check(&form->framing, err) < 0 ? -1 : (ssize_t)size;
}

int remote_upload(struct remote_sandbox *sandbox, const char *path,
                  const struct file_source *source, struct error *err)
{
    __attribute__((cleanup(form_free))) struct form form = {
        .source = source, .room = sandbox->remote->base.settings->worker_disk_bytes};
    if (random_hex(form.boundary, sizeof form.boundary, err) < 0)
        return -1;
    buf_printf(&form.framing,
               "--%s\r\nContent-Disposition: form-data; name=\"file\"; filename=\"file\"\r\n"
               "Content-Type: application/octet-stream\r\n\r\n",
               form.boundary);
    char type[64 + sizeof form.boundary];
    snprintf(type, sizeof type, "multipart/form-data; boundary=%s", form.boundary);

    cleanup_buf struct buf url = {0};
    struct remote_call call = transfer(sandbox, "POST", path, &url);
    call.content_type = type;
    call.upload = &(struct http_upload){-1, read_form, &form};
    if (buf_check(&url, err) < 0 || remote_call(&call, err) < 0)
        return -1;
    return form.source ? remote_malformed(err, "its reply before it had the whole file") : 0;
}

int remote_remove(struct remote_sandbox *sandbox, const char *path, struct error *err)
{
    return remote_rpc(sandbox, FILESYSTEM "Remove", json_pack("{s:s}", "path", path), NULL, err);
}

/* The protocol has no call for it. */
static int change_mode(struct remote_sandbox *sandbox, const char *path, int mode,
                       struct error *err)
{
    const struct caller nobody = {.cancel_fd = -1};
    cleanup_json json_t *limits =
        json_pack("{s:I, s:i}", "timeout_ms", (json_int_t)REMOTE_PATIENCE_MS, "output_bytes", 256);
    cleanup_json json_t *command =
        json_pack("[s, o, s]", "/bin/chmod", json_sprintf("%o", (unsigned)mode), path);
    cleanup_output struct output output = output_start(limits, &nobody);
    if (remote_spawn(sandbox, command, NULL, &output, err) < 0)
        return -1;
    return output.has_exit_code && !output.exit_code
               ? 0
               : error_set(err, ERROR_CONFLICT, "cannot set the mode: %s",
                           buf_text(&output.streams[1].text));
}

/* Under another name first, so that an upload that breaks off leaves the old file whole. */
static int replace_file(struct remote_sandbox *sandbox, const char *path, int mode,
                        const struct file_source *source, struct error *err)
{
    char suffix[13];
    cleanup_buf struct buf draft = {0};
    if (random_hex(suffix, sizeof suffix, err) < 0)
        return -1;
    buf_printf(&draft, "%.*s/" UPLOAD_PREFIX "%s", (int)(strrchr(path, '/') - path), path, suffix);
    if (buf_check(&draft, err) < 0)
        return -1;
    if (remote_upload(sandbox, draft.data, source, err) == 0 &&
        (mode == FILE_MODE || change_mode(sandbox, draft.data, mode, err) == 0) &&
        remote_rpc(sandbox, FILESYSTEM "Move",
                   json_pack("{s:s, s:s}", "source", draft.data, "destination", path), NULL,
                   err) == 0)
        return 0;
    struct error ignored;
    remote_remove(sandbox, draft.data, &ignored);
    return -1;
}

static int make_folder(struct remote_sandbox *sandbox, const char *path, int mode,
                       struct error *err)
{
    if (remote_rpc(sandbox, FILESYSTEM "MakeDir", json_pack("{s:s}", "path", path), NULL, err) < 0)
        return err->kind == ERROR_CONFLICT ? 0 : -1;
    return mode == FOLDER_MODE ? 0 : change_mode(sandbox, path, mode, err);
}

static int write_path(struct remote_sandbox *sandbox, const char *path,
                      const struct file_source *source, struct error *err)
{
    struct manifest_entry old;
    bool exists = examine(sandbox, path, &old, err) == 0;
    if (!exists && err->kind != ERROR_NOT_FOUND)
        return -1;
    if (exists && source->is_folder != (old.type == ENTRY_FOLDER))
        return error_set(err, ERROR_INVALID, "%.300s is %s", path,
                         source->is_folder ? "not a folder" : "a folder");
    if (source->is_folder)
        return exists
                   ? 0
                   : make_folder(sandbox, path, source->mode < 0 ? FOLDER_MODE : source->mode, err);
    int mode = exists && old.type == ENTRY_FILE ? (int)old.mode : FILE_MODE;
    return replace_file(sandbox, path, source->mode < 0 ? mode : source->mode, source, err);
}

int remote_write_file(struct sandbox *handle, const char *path, const struct file_source *source,
                      struct error *err)
{
    struct remote_sandbox *sandbox = remote_sandbox_of(handle);
    cleanup_buf struct buf absolute = {0};
    if (prepare(sandbox, path, &absolute, err) < 0)
        return -1;
    return remote_checked(sandbox, write_path(sandbox, absolute.data, source, err), err);
}

int remote_remove_file(struct sandbox *handle, const char *path, struct error *err)
{
    struct remote_sandbox *sandbox = remote_sandbox_of(handle);
    cleanup_buf struct buf absolute = {0};
    if (prepare(sandbox, path, &absolute, err) < 0)
        return -1;
    /* The provider's own call does not tell that there was nothing to remove. */
    struct manifest_entry entry;
    int result = examine(sandbox, absolute.data, &entry, err) < 0
                     ? -1
                     : remote_remove(sandbox, absolute.data, err);
    return remote_checked(sandbox, result, err);
}
