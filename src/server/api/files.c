/* The routes of a session's files. */
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "sandbox/export.h"
#include "sandbox/path.h"
#include "server/api/api.h"

static int clean_path(const struct api *api, struct http_call *call, struct buf *path,
                      struct error *err)
{
    const char *given = http_param(call, "path");
    return api_need_records(api, err) < 0 ? -1
                                          : sandbox_path_clean(*given ? given : ".", path, err);
}

static int enter(const struct api *api, struct http_call *call, enum visit_kind kind,
                 struct visit **visit, struct error *err)
{
    struct caller caller = api_caller(call);
    return session_enter(api->sessions, http_param(call, "name"), http_query(call, "turn"), kind,
                         &caller, visit, err);
}

static int begin_file(void *call, int64_t size, int mode, struct error *err)
{
    char octal[16];
    snprintf(octal, sizeof octal, "%03o", (unsigned)mode);
    const char *const headers[] = {"Content-Type",
                                   "application/octet-stream",
                                   "X-Content-Type-Options",
                                   "nosniff",
                                   "Berth-Mode",
                                   octal,
                                   NULL};
    return http_body_begin(call, 200, size, headers, err);
}

static int write_piece(void *call, const char *data, size_t size, struct error *err)
{
    return http_write(call, data, size, err);
}

static int send_listing(void *call, json_t *listing, struct error *err)
{
    return http_reply_json(call, 200, listing, err);
}

struct file_sink api_file_sink(struct http_call *call)
{
    return (struct file_sink){begin_file, write_piece, send_listing, call};
}

bool api_has_only_live_files(const struct api *api, const struct session_view *view)
{
    /* Another provider's snapshot can be read only by resuming it. */
    return view->has_sandbox &&
           (!api->pool || view->sandbox.uncommitted || !api->settings->workspace_persist);
}

int api_get_file(void *context, struct http_call *call, struct error *err)
{
    const struct api *api = context;
    const struct file_sink sink = api_file_sink(call);
    cleanup_buf struct buf path = {0};
    struct session_view view;
    const char *owner = api_caller(call).owner;
    const char *name = http_param(call, "name");
    if (clean_path(api, call, &path, err) < 0 ||
        session_touch(api->sessions, owner, name, err) < 0 ||
        session_look(api->sessions, owner, name, &view, err) < 0)
        return -1;
    if (!http_query(call, "turn") && !api_has_only_live_files(api, &view))
        return sandbox_read_stored(api->sandboxes, view.has_sandbox ? view.sandbox.id : "",
                                   path.data, &sink, err);

    struct visit *visit;
    if (enter(api, call, VISIT_DOWNLOAD, &visit, err) < 0)
        return -1;
    int result = backend_read_file(visit_sandbox(visit), path.data, &sink, err);
    /* The reply has gone, or will, whatever becomes of the visit. */
    return session_leave(visit, result, NULL, err) < 0 && result < 0 ? -1 : 0;
}

int api_get_layer(void *context, struct http_call *call, struct error *err)
{
    const struct api *api = context;
    struct session_view view;
    if (api_need_records(api, err) < 0 ||
        sandboxes_need_native(api->sandboxes, "saving a template", err) < 0 ||
        session_look(api->sessions, api_caller(call).owner, http_param(call, "name"), &view, err) <
            0)
        return -1;
    if (!view.has_sandbox)
        return error_set(err, ERROR_NOT_FOUND, "the session has no files yet");
    if (view.turn_open || api_has_only_live_files(api, &view))
        return error_set(err, ERROR_CONFLICT,
                         "the session's files are not committed: a turn is open, its last commit "
                         "failed, or SANDBOX_WORKSPACE_PERSIST is false");
    const struct file_sink sink = {begin_file, write_piece, NULL, call};
    const char *prefix = http_query(call, "prefix");
    return sandbox_export(api->sandboxes, view.sandbox.id, prefix ? prefix : "", &sink, err);
}

struct upload {
    struct http_call *call;
    int64_t size;
};

static ssize_t read_piece(void *context, char *data, size_t size, struct error *err)
{
    struct upload *upload = context;
    ssize_t got = http_read(upload->call, data, size, err);
    upload->size += MAX(got, 0);
    return got;
}

static int check_length(const struct api *api, struct http_call *call, bool is_folder,
                        struct error *err)
{
    const struct settings *settings = api->settings;
    const char *declared = http_header(call, "Content-Length");
    int64_t length = declared ? strtoll(declared, NULL, 10) : 0;
    if (is_folder && (length || http_header(call, "Transfer-Encoding")))
        return error_set(err, ERROR_INVALID,
                         "a path that ends in / makes a folder, and takes no body");
    if (length > settings->worker_disk_bytes)
        return error_set(err, ERROR_TOO_LARGE, "the file is larger than SANDBOX_WORKER_DISK_BYTES");
    if (length > settings->workspace_max_bytes && settings->workspace_persist &&
        !http_query(call, "turn"))
        return error_set(err, ERROR_TOO_LARGE,
                         "the file is larger than SANDBOX_WORKSPACE_MAX_BYTES");
    return 0;
}

int api_put_file(void *context, struct http_call *call, struct error *err)
{
    const struct api *api = context;
    const char *given = http_param(call, "path");
    struct upload upload = {call, 0};
    struct file_source source = {.is_folder = !*given || given[strlen(given) - 1] == '/',
                                 .read = read_piece,
                                 .context = &upload};
    cleanup_buf struct buf path = {0};
    int64_t mode = -1;
    struct visit *visit;
    if (clean_path(api, call, &path, err) < 0 ||
        api_query_number(call, "mode", 8, 0, 0777, &mode, err) < 0 ||
        check_length(api, call, source.is_folder, err) < 0 ||
        enter(api, call, VISIT_FILES, &visit, err) < 0)
        return -1;

    source.mode = (int)mode;
    int result = backend_write_file(visit_sandbox(visit), path.data, &source, err);
    cleanup_json json_t *reply =
        json_pack("{s:o, s:I}", "path", json_ctext(path.data), "size", (json_int_t)upload.size);
    return session_leave(visit, result, reply, err) < 0 ? -1
                                                        : http_reply_json(call, 200, reply, err);
}

int api_delete_file(void *context, struct http_call *call, struct error *err)
{
    const struct api *api = context;
    cleanup_buf struct buf path = {0};
    struct visit *visit;
    if (clean_path(api, call, &path, err) < 0 || enter(api, call, VISIT_REMOVAL, &visit, err) < 0)
        return -1;
    int result = sandbox_remove_file(visit_sandbox(visit), path.data, err);
    cleanup_json json_t *reply =
        json_pack("{s:o, s:b}", "path", json_ctext(path.data), "deleted", true);
    return session_leave(visit, result, reply, err) < 0 ? -1
                                                        : http_reply_json(call, 200, reply, err);
}
