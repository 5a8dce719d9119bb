/* Noticing that the workload has met a limit, and naming it. */
#pragma once

#include "guest/setup.h"
#include "wire/channel.h"

struct limits {
    const struct workload *workload;
    struct packet_fds counters; /* by enum guest_counter; empty without a cgroup */
};

/* The memory of the workload's processes, with each shared page divided among its users. */
int64_t limits_proportional_kib(void);

/* What the limits have done during one run. */
struct limit_watch {
    const struct limits *limits;
    int64_t at_start[COUNTER_THROTTLED + 1];
    bool out_of_memory; /* the caller must end the workload */
    bool out_of_pids;
    bool out_of_disk;
};

struct limit_watch limit_watch_start(const struct limits *limits);

/* Call it now and then, and once more when the run has ended. */
void limit_watch_check(struct limit_watch *watch);

/* Says which memory limit was passed. */
void limit_watch_explain_memory(const struct limit_watch *watch, struct buf *out);

/* Sends a notice for each other limit that was met. `error_name` is that of the cell's error, or
 * NULL. */
void limit_watch_report(const struct limit_watch *watch, const char *error_name,
                        struct wire_stream *stream);
