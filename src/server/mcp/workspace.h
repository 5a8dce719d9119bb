/* A session's files, for a client that browses them. They come from the last commit, so looking
 * takes no worker, waits for no call, and creates no session. Only in a turn, or where the live
 * sandbox has the only copy, is the session entered. */
#pragma once

#include "server/api/api.h"
#include "wire/messages.h"

#define WORKSPACE_URI "file://" SANDBOX_HOME "/"
#define WORKSPACE_TEMPLATE WORKSPACE_URI "{+path}"
#define WORKSPACE_FILE_MAX_BYTES (4 * MIB)

struct workspace {
    struct sandboxes *sandboxes;
    struct session_view view;
    struct visit *visit; /* or NULL */
};

/* The scope must have a sandbox. After success, workspace_close must follow. */
int workspace_open(const struct api *api, const struct tool_scope *scope, struct workspace *out,
                   struct error *err);
/* Returns `result`, that of the work. */
int workspace_close(struct workspace *workspace, int result, struct error *err);

/* Appends a file to `bytes`, or for a folder sets *listing, which the caller owns. With NULL for
 * `bytes`, a file is ERROR_NOT_FOUND. */
int workspace_read(const struct workspace *workspace, const char *path, struct buf *bytes,
                   json_t **listing, struct error *err);
