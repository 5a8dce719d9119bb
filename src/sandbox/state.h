/* The native provider: what its files share. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "base/periodic.h"
#include "egress/egress.h"
#include "sandbox/native.h"
#include "sandbox/provider.h"

_Static_assert(SANDBOX_ID_SIZE == RECORD_ID_SIZE, "a sandbox's id is its record's");

/* How long a guest may stay silent in the middle of an operation. */
#define GUEST_SILENCE_MS 120000

/* A sandbox that has a worker under lease. A parked or stored one is only a record. */
struct native_sandbox {
    struct sandbox base;
    struct native *all;
    struct sandbox_record record;
    struct lease *lease;
    pthread_mutex_t outlet_mutex;
    struct outlet *outlet; /* or NULL */
    bool files_only;       /* as it was opened */

    /* Under the manager's mutex. */
    LIST_ENTRY(native_sandbox) entry;
    json_t *notices;
    int64_t keep_until_ms; /* 0 while it is open */
    bool killed;
    bool disowned; /* killed for us alone: its worker goes on */
};

struct native {
    struct sandboxes base;
    struct pool *pool;
    struct records *records;
    struct blobs *blobs;
    struct egress *egress;
    int64_t host_revision;
    struct periodic janitor; /* only with records */

    pthread_mutex_t mutex;
    LIST_HEAD(, native_sandbox) running;
};

static inline struct native *native_of(struct sandboxes *all)
{
    return (struct native *)all;
}

static inline struct native_sandbox *native_sandbox_of(struct sandbox *handle)
{
    return (struct native_sandbox *)handle;
}

/* Its entries in the table of provider.h. */
int native_open(struct sandboxes *provider, const char *id, const struct caller *caller,
                struct sandbox **out, struct error *err);
int native_run_once(struct sandboxes *provider, const struct run_request *request,
                    const struct caller *caller, json_t **reply, struct error *err);
bool native_is_lost(struct sandbox *handle);
void native_take_notices(struct sandbox *handle, json_t *notices);
int native_read_file(struct sandbox *handle, const char *path, const struct file_sink *sink,
                     struct error *err);
int native_write_file(struct sandbox *handle, const char *path, const struct file_source *source,
                      struct error *err);
int native_remove_file(struct sandbox *handle, const char *path, struct error *err);
int native_suspend(struct sandbox *handle, bool keep_memory, json_t *notices, struct error *err);
void native_close(struct sandbox *handle);

/* run.c: fills in what the caller decides of `ticket`. */
int sandboxes_acquire(struct native *all, const struct caller *caller, struct pool_request ticket,
                      struct lease **lease, struct error *err);

/* manager.c */
/* With the mutex held. */
struct native_sandbox *sandboxes_find(struct native *all, const char *id);

enum worker_fate {
    WORKER_ENDS,
    WORKER_GOES_ON, /* for another replica to take over */
};
/* Makes its operations fail, and lets go of it if it is only kept. Returns whether it ran here. */
bool sandboxes_cut_off(struct native *all, const char *id, enum worker_fate fate);

/* For one that is no longer in the list. */
void sandbox_free(struct native_sandbox *sandbox);

/* Passes `result` on. If it says that the guest has failed us, the worker counts as lost. */
int sandbox_checked(struct native_sandbox *sandbox, int result, const struct error *err);

/* lifecycle.c */
struct opening {
    bool held;       /* for a time to live */
    bool files_only; /* neither the parked worker nor the saved variables */
};

int sandbox_open(struct native *all, const char *id, struct opening how,
                 const struct caller *caller, struct sandbox **out, struct error *err);
/* Takes the lease, and puts a sandbox on it in the list. */
int sandbox_enlist(struct native *all, const struct sandbox_record *record, struct lease **lease,
                   struct native_sandbox **out, struct error *err);
void sandbox_let_go(struct native_sandbox **pointer);
#define cleanup_sandbox __attribute__((cleanup(sandbox_let_go)))
/* Opens one that is kept here, or returns NULL. */
struct native_sandbox *sandbox_take_kept(struct native *all, const char *id);
/* With `resume`, it thaws the workload. */
int sandbox_attach(struct native_sandbox *sandbox, bool resume, struct error *err);
/* Takes the handle. */
void sandbox_park(struct native_sandbox *sandbox, int64_t memory_bytes);

/* commit.c and restore.c */
struct committing {
    bool parking;
    bool going_on; /* the worker runs on afterwards */
    bool files_only;
};

int sandbox_commit(struct native_sandbox *sandbox, struct committing how, int64_t *memory_bytes,
                   json_t *notices, struct error *err);
int sandbox_restore(struct native_sandbox *sandbox, const struct buf *manifest, json_t *notices,
                    struct error *err);

/* template.c: these change when what lies under a snapshot does. */
int64_t host_revision(const struct settings *settings);
int64_t sandbox_revision(const struct native_sandbox *sandbox);
