/* Stopping and continuing the whole workload, by signal.
 *
 * A cgroup's freezer would be tidier, but a process frozen on v1 cannot be killed until somebody
 * thaws it, so it would outlive a killed controller; and not every host gives us a cgroup. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"

struct census {
    int64_t processes; /* not counting zombies */
    int64_t resident_bytes;
    int64_t cpu_ticks;
    bool all_stopped;
};

struct census census_take(void);

struct freezer {
    pthread_mutex_t mutex;
    bool frozen;
    bool guarded;
    bool killed;
    int times_awake;
    int64_t ticks_at_freeze;
    struct buf jobs;
};

#define FREEZER_INITIALIZER ((struct freezer){.mutex = PTHREAD_MUTEX_INITIALIZER})

/* Returns once every thread has stopped. Code can arrange for a timer to wake it; if it then stays
 * awake or uses processor time, the workload is killed. */
int freezer_freeze(struct freezer *freezer, struct census *census, struct error *err);
/* Returns true if the workload was killed for waking. */
bool freezer_thaw(struct freezer *freezer);
