/* Reading a session's files without disturbing it. */
#include "server/mcp/workspace.h"

#include "base/settings.h"
#include "base/util.h"
#include "sandbox/path.h"

int workspace_open(const struct api *api, const struct tool_scope *scope, struct workspace *out,
                   struct error *err)
{
    *out = (struct workspace){.sandboxes = api->sandboxes};
    if (session_look(api->sessions, scope->caller.owner, scope->session, &out->view, err) < 0) {
        if (err->kind != ERROR_NOT_FOUND)
            return -1;
        out->view.has_sandbox = false; /* A client looks before its first call. */
    }
    if (!scope->turn && !api_has_only_live_files(api, &out->view))
        return 0;
    return session_enter(api->sessions, scope->session, scope->turn, VISIT_DOWNLOAD, &scope->caller,
                         &out->visit, err);
}

int workspace_close(struct workspace *workspace, int result, struct error *err)
{
    /* What was read is good, whatever becomes of the visit. */
    if (workspace->visit)
        session_leave(TAKE(workspace->visit), result, NULL, err);
    return result;
}

struct reading {
    struct buf *bytes;
    json_t **listing;
};

static int check_size(const struct reading *reading, size_t more, struct error *err)
{
    if (!reading->bytes)
        return error_set(err, ERROR_NOT_FOUND, "that is not a folder");
    if (more > WORKSPACE_FILE_MAX_BYTES - reading->bytes->length)
        return error_set(err, ERROR_TOO_LARGE,
                         "a resource may have %zu MiB; read this file with code, or `berth cp` it",
                         WORKSPACE_FILE_MAX_BYTES / MIB);
    return 0;
}

static int begin(void *reading, int64_t size, int mode, struct error *err)
{
    (void)mode;
    return check_size(reading, (size_t)MAX(size, 0), err);
}

static int keep_bytes(void *context, const char *data, size_t size, struct error *err)
{
    const struct reading *reading = context;
    if (check_size(reading, size, err) < 0)
        return -1;
    buf_append(reading->bytes, data, size);
    return buf_check(reading->bytes, err);
}

static int keep_listing(void *context, json_t *listing, struct error *err)
{
    const struct reading *reading = context;
    return (*reading->listing = json_incref(listing)) ? 0 : error_no_memory(err);
}

int workspace_read(const struct workspace *workspace, const char *path, struct buf *bytes,
                   json_t **listing, struct error *err)
{
    const struct session_view *view = &workspace->view;
    struct file_sink sink = {begin, keep_bytes, keep_listing, &(struct reading){bytes, listing}};
    cleanup_buf struct buf clean = {0};
    if (sandbox_path_clean(*path ? path : ".", &clean, err) < 0)
        return -1;
    if (workspace->visit)
        return backend_read_file(visit_sandbox(workspace->visit), clean.data, &sink, err);
    return sandbox_read_stored(workspace->sandboxes, view->has_sandbox ? view->sandbox.id : "",
                               clean.data, &sink, err);
}
