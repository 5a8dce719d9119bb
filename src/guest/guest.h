/* The guest: PID 1 of a worker.
 *
 *     service <-- channel --> main thread: reads frames
 *                             one thread for each stream: run, put or get
 *                             reaper thread
 *                               |  stdout and stderr pipes; for a kernel, a control socket too
 *                             kernels and shell commands, in the workload's cgroup */
#pragma once

#include "guest/kernel.h"
#include "guest/limits.h"
#include "guest/process.h"
#include "wire/messages.h"

struct guest {
    struct guest_setup setup;
    struct spawner spawner;
    struct limits limits;
    struct kernel kernels[KERNEL_KIND_COUNT];
};

/* An operation runs on its stream's thread. On success it has sent DONE. */
typedef int guest_operation(struct guest *guest, struct wire_stream *stream, json_t *request,
                            struct error *err);

guest_operation guest_run;
guest_operation guest_put;
guest_operation guest_get;
