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

int workspace_read(const struct workspace *workspace, const char *path, struct buf *bytes,
                   json_t **listing, struct error *err)
{
    const struct session_view *view = &workspace->view;
    struct kept_file file = {.bytes = bytes, .room = WORKSPACE_FILE_MAX_BYTES, .listing = listing};
    const struct file_sink sink = file_sink_of(&file);
    cleanup_buf struct buf clean = {0};
    if (sandbox_path_clean(*path ? path : ".", &clean, err) < 0)
        return -1;
    const char *id = view->has_sandbox ? view->sandbox.id : "";
    int result = workspace->visit
                     ? backend_read_file(visit_sandbox(workspace->visit), clean.data, &sink, err)
                     : sandbox_read_stored(workspace->sandboxes, id, clean.data, &sink, err);
    if (file.is_too_large)
        return error_set(err, ERROR_TOO_LARGE,
                         "a resource may have %zu MiB; read this file with code, or `berth cp` it",
                         WORKSPACE_FILE_MAX_BYTES / MIB);
    return result;
}
