/* The guest: PID 1 of a worker.
 *
 *     service <-- channel --> main thread: reads frames
 *                             one thread for each stream, and so for each operation
 *                             reaper thread
 *                               |  stdout and stderr pipes; for a kernel, a control socket too
 *                             kernels and shell commands, in the workload's cgroup */
#pragma once

#include "guest/contexts/table.h"
#include "guest/egress.h"
#include "guest/freeze.h"
#include "guest/kernel.h"
#include "guest/limits.h"
#include "guest/process.h"
#include "guest/scan.h"
#include "wire/messages.h"

/* The sandbox that this worker holds, if it is one that lasts. */
struct workspace {
    pthread_mutex_t mutex; /* held for a whole attach, restore or snapshot */
    char id[64];
    int64_t epoch;
    int64_t generation; /* of the last snapshot that was restored or committed here */
    bool unrestored;    /* that snapshot is not all here: the channel may have ended on the way */
    struct layers layers;
    struct scan scan;
    struct freezer freezer;
};

int workspace_check_epoch(const struct workspace *workspace, const json_t *request,
                          struct error *err);

/* Between the channel's reader and the thread that waits for the first stream. */
struct first_call {
    pthread_mutex_t mutex;
    pthread_cond_t arrived;
    struct wire_stream *stream; /* not cleared when it is closed */
};

struct guest {
    struct guest_setup setup;
    char *variables[SETUP_MAX_VARIABLES + 1]; /* a template's environment */
    struct first_call first_call;
    struct spawner spawner;
    struct limits limits;
    struct kernel kernels[KERNELS_MAX];
    struct contexts contexts;
    struct workspace workspace;
    struct egress_port egress;
    struct commands *commands;
    struct watchers *watchers;
    struct pod *pod;          /* NULL in a jail */
    int64_t inherited_cpu_ms; /* of a pod's earlier members */
};

/* NULL without memory. They last as long as the guest. */
struct commands *commands_new(void);
struct watchers *watchers_new(void);

/* The processor time of every child that this process has reaped, also before an exec. */
int64_t usage_of_reaped_ms(void);

/* An operation runs on its stream's thread. On success it has sent DONE. */
typedef int guest_operation(struct guest *guest, struct wire_stream *stream, json_t *request,
                            struct error *err);

guest_operation guest_run;
guest_operation guest_put;
guest_operation guest_get;
guest_operation guest_attach;
guest_operation guest_restore;
guest_operation guest_snapshot;
guest_operation guest_write;
guest_operation guest_read;
guest_operation guest_remove;
guest_operation guest_terminal;
guest_operation guest_usage;
guest_operation guest_process;
guest_operation guest_filesystem;
guest_operation guest_context;
guest_operation guest_dial;
guest_operation guest_apply;
guest_operation guest_egress;
