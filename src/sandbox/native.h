/* What Berth's own sandboxes can do beyond backend.h, and the manager that holds them. */
#pragma once

#include "pool/pool.h"
#include "sandbox/backend.h"
#include "store/blobs.h"
#include "store/records.h"

struct sandboxes_config {
    const struct settings *settings;
    struct pool *pool;
    struct records *records; /* these two are NULL in a service that keeps nothing */
    struct blobs *blobs;
};

/* Borrows all, and starts collecting chunks. Close it when every sandbox is suspended or closed. */
int sandboxes_open(const struct sandboxes_config *config, struct sandboxes **out,
                   struct error *err);
void sandboxes_close(struct sandboxes *all);

/* A fresh sandbox for one call. The caller owns *reply. */
int sandbox_run_once(struct sandboxes *all, const struct run_request *request,
                     const struct caller *caller, json_t **reply, struct error *err);

/* Any language. */
code_runner sandbox_run;

int sandbox_remove_file(struct sandbox *sandbox, const char *path, struct error *err);

/* Joins `socket`, which speaks the frames of terminal.h, to a shell until either ends. */
int sandbox_terminal(struct sandbox *sandbox, int socket, json_t *size, int *exit_code,
                     struct error *err);

/* These two use the last commit, and need no worker. The first takes "" for no sandbox yet. */
int sandbox_read_stored(struct sandboxes *all, const char *id, const char *path,
                        const struct file_sink *sink, struct error *err);
int sandbox_fork(struct sandboxes *all, const char *id, char new_id[SANDBOX_ID_SIZE],
                 struct error *err);
