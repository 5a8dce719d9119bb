/* What the files of this folder share. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "sandbox/native.h"

_Static_assert(SANDBOX_ID_SIZE == RECORD_ID_SIZE, "a sandbox's id is its record's");

/* How long a guest may stay silent in the middle of an operation. */
#define GUEST_SILENCE_MS 120000

#define SWITCHED_OFF "running code is switched off (SANDBOX_ENABLED)"

/* A sandbox that has a worker under lease. A parked or stored one is only a record. */
struct sandbox {
    struct sandboxes *all;
    struct sandbox_record record;
    struct lease *lease;
    bool files_only; /* as it was opened */

    /* Under the manager's mutex. */
    LIST_ENTRY(sandbox) entry;
    json_t *notices;
    int64_t keep_until_ms; /* 0 while it is open */
    bool killed;
};

struct sandboxes {
    const struct settings *settings;
    struct pool *pool;
    struct records *records;
    struct blobs *blobs;
    int64_t template_revision;

    pthread_mutex_t mutex;
    pthread_cond_t closing_changed;
    LIST_HEAD(, sandbox) running;
    bool closing;
    bool has_janitor;
    pthread_t janitor;
};

/* `reclaim` is the lease that parked the worker wanted, or 0. */
int sandboxes_acquire(struct sandboxes *all, const struct caller *caller, uint64_t reclaim,
                      bool held, struct lease **lease, struct error *err);

/* With the mutex held. */
struct sandbox *sandboxes_find(struct sandboxes *all, const char *id);

/* For one that is no longer in the list. */
void sandbox_free(struct sandbox *sandbox);

/* Passes `result` on. If it says that the guest has failed us, the worker counts as lost. */
int sandbox_checked(struct sandbox *sandbox, int result, const struct error *err);

/* lifecycle.c */
struct opening {
    bool held;       /* for a time to live */
    bool files_only; /* neither the parked worker nor the saved variables */
};

int sandbox_open(struct sandboxes *all, const char *id, struct opening how,
                 const struct caller *caller, struct sandbox **out, struct error *err);
/* With `resume`, it thaws the workload. */
int sandbox_attach(struct sandbox *sandbox, bool resume, struct error *err);
/* Takes the handle. */
void sandbox_park(struct sandbox *sandbox, int64_t memory_bytes);

/* commit.c and restore.c */
struct committing {
    bool parking;
    bool files_only;
};

int sandbox_commit(struct sandbox *sandbox, struct committing how, int64_t *memory_bytes,
                   json_t *notices, struct error *err);
int sandbox_restore(struct sandbox *sandbox, const struct buf *manifest, json_t *notices,
                    struct error *err);

/* template.c: changes when what lies under a snapshot does. */
int64_t template_revision(const struct settings *settings);
