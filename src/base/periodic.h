/* A thread that works in rounds until it is stopped. Its function is a loop:
 *
 *     while (periodic_wait(&owner->janitor, INTERVAL_MS))
 *         tidy(owner);
 *
 * A zeroed one has not been started. It is started and stopped by one thread; any may call the
 * rest, also with a mutex of its own held. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct periodic {
    pthread_t thread;
    bool started;

    pthread_mutex_t mutex; /* for all below */
    pthread_cond_t changed;
    bool woken, stopping;
};

int periodic_start(struct periodic *periodic, void *(*run)(void *), void *argument,
                   struct error *err);

/* For the thread itself: waits `ms`, or until it is woken. Returns false once it is to stop. */
bool periodic_wait(struct periodic *periodic, int64_t ms);

/* Ends the present wait, or else the next. */
void periodic_wake(struct periodic *periodic);

/* Lets a long round end early. */
bool periodic_is_stopping(struct periodic *periodic);

/* Waits for the thread to end, if there is one. */
void periodic_stop(struct periodic *periodic);
