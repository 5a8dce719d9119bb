/* What Berth's own sandboxes can do beyond backend.h. None of it may be called for another
 * provider's: sandboxes_need_native tells. */
#pragma once

#include "pool/pool.h"
#include "sandbox/sandboxes.h"

#define SANDBOX_ID_SIZE 21

/* Any language. */
code_runner sandbox_run;

/* Joins `socket`, which speaks the frames of terminal.h, to a shell until either ends. */
int sandbox_terminal(struct sandbox *sandbox, int socket, json_t *size, int *exit_code,
                     struct error *err);

/* These two use the last commit, and need no worker. The first takes "" for no sandbox yet,
 * and then works with any provider. */
int sandbox_read_stored(struct sandboxes *all, const char *id, const char *path,
                        const struct file_sink *sink, struct error *err);
int sandbox_fork(struct sandboxes *all, const char *id, char new_id[SANDBOX_ID_SIZE],
                 struct error *err);
