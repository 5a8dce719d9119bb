/* A cancel_fd that also fires at a deadline. Through it, one time limit reaches the model, a cell
 * and an upstream server, none of which needs to know of it. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* Zero-initialise it, and do not move it once it has started. */
struct alarm {
    int fd; /* gets POLLRDHUP when caller_fd does, or at the deadline */
    int64_t deadline_ms;

    /* Private. */
    int caller_fd, peer_fd;
    bool started;
    pthread_t thread;
};

/* `caller_fd` may be -1. */
int alarm_start(struct alarm *alarm, int caller_fd, int64_t deadline_ms, struct error *err);
void alarm_stop(struct alarm *alarm);

bool alarm_is_cancelled(const struct alarm *alarm);
