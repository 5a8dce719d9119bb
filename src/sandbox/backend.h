/* A sandbox as sessions, turns and the reaper see it: five operations and an id, with opening,
 * suspending, killing and listing beside them. Whatever needs more is in native.h, and is not to be
 * had from another provider. Do not widen this: each addition is one that every provider must make.
 *
 * Any thread may call, and the operations of one sandbox may run in parallel. Opening, suspending
 * and closing it must not: its session sees to that. */
#pragma once

#include "sandbox/execute.h"
#include "sandbox/transfer.h"

#define BACKEND_ID_SIZE 65

struct sandboxes;
struct sandbox;

/* Resumes the sandbox `id`, or creates one if that is NULL. ERROR_NOT_FOUND means that it is gone
 * for good; after any other error it is still there. */
int backend_open(struct sandboxes *all, const char *id, const struct caller *caller,
                 struct sandbox **out, struct error *err);

const char *backend_id(const struct sandbox *sandbox);

/* Refuses a caller who asks for another template than it has. */
int backend_check_template(const struct sandbox *sandbox, const struct caller *caller,
                           struct error *err);

/* Its worker has gone, and with it all since the last commit. */
bool backend_is_lost(struct sandbox *sandbox);

/* Moves what the user should hear of the resume or the suspension to the end of `notices`. */
void backend_take_notices(struct sandbox *sandbox, json_t *notices);

typedef int code_runner(struct sandbox *sandbox, const struct run_request *request,
                        const struct caller *caller, json_t **reply, struct error *err);
code_runner backend_run_python;
code_runner backend_run_bash;

/* Paths are clean, as sandbox_path_clean leaves them. Reading a folder lists it. */
int backend_read_file(struct sandbox *sandbox, const char *path, const struct file_sink *sink,
                      struct error *err);
int backend_write_file(struct sandbox *sandbox, const char *path, const struct file_source *source,
                       struct error *err);
int backend_list_files(struct sandbox *sandbox, const char *path, json_t **listing,
                       struct error *err);

/* Commits, and takes the handle whatever the result. Returns 1 if it committed, and 0 if commits
 * are switched off. After a failure other than ERROR_LOST the live state is kept for a while, and
 * the next open finds it. */
int backend_suspend(struct sandbox **sandbox, bool keep_memory, json_t *notices, struct error *err);

/* Lets go without a commit. The pointer may already be NULL. */
void backend_close(struct sandbox **sandbox);

/* That there is no such sandbox is no error. If it is open, its operations fail from now on. */
int backend_kill(struct sandboxes *all, const char *id, struct error *err);

enum sandbox_state {
    SANDBOX_RUNNING,
    SANDBOX_PARKED,
    SANDBOX_STORED
};

struct sandbox_info {
    char id[BACKEND_ID_SIZE];
    char template[BACKEND_ID_SIZE]; /* "" at another provider */
    enum sandbox_state state;
    bool uncommitted; /* running but not open: kept after a failed commit, or never committed */
    bool opened_since_commit; /* by anybody */
    bool never_committed;
    int64_t bytes;
    int64_t created_at;
};

int backend_describe(struct sandboxes *all, const char *id, struct sandbox_info *info,
                     struct error *err);

/* Appends a struct sandbox_info for the paused sandboxes among the next page of those with exactly
 * this tag. `cursor` starts empty, and is the provider's to fill. Returns 0 after the last page. */
int backend_list_paused(struct sandboxes *all, const char *deployment, struct buf *cursor,
                        struct buf *out, struct error *err);
