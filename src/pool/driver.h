/* The memory store: the state machine under a mutex, and the threads around it.
 *
 *     callers (lease.c) ----.                   .--> grants and refusals wake the callers
 *     timer (pool.c) -------+--> driver_step ---+
 *     channels' on_lost ----+                   '--> creates, resets, deletes and lists become
 *     answers of jobs ------'                        jobs on the crew's threads (jobs.c)
 *
 * Nothing that blocks runs under the mutex. That includes wire_close, which waits for on_lost. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "pool/machine.h"
#include "pool/meter.h"

/* The channel to one build of a worker. */
struct link {
    struct pool *pool;
    uint64_t worker;
    struct wire_channel *channel;
    int references; /* the pool's or a job's, and the lease's */
    bool current;   /* it is in pool->links */
    bool lost;
    int64_t parked_bytes;
    LIST_ENTRY(link) entry;
};

TAILQ_HEAD(lease_list, lease);

struct pool {
    struct controller *controller;
    struct records *records;
    int64_t heartbeat_ms;
    int64_t parked_budget;
    struct crew *crew;
    pthread_t timer;
    bool timer_started;
    pthread_mutex_t edit_mutex; /* orders edits while they are saved; taken before `mutex` */

    pthread_mutex_t mutex; /* guards the rest, and every link and lease */
    pthread_cond_t timer_wake;
    pthread_cond_t answered; /* a job has ended */
    int64_t timer_due;
    bool closing;

    struct pool_machine machine;
    struct meter meter;
    LIST_HEAD(, link) links;
    LIST_HEAD(, job) greetings; /* jobs that wait for a new guest */
    struct lease_list waiting;
    struct lease_list granted;
    uint64_t last_lease;

    /* The latest of each. */
    struct error create_error;
    struct error reset_error;
    struct error list_error;
};

/* Those marked "locked" are called with the mutex held. */

/* pool.c, locked. Steps the machine and starts the effects; returns what machine_step does. */
int driver_step(struct pool *pool, const struct pool_event *event, struct error *err);
/* The same for an event that cannot fail. Returns whether it counted. */
bool driver_tell(struct pool *pool, struct pool_event event);

/* jobs.c, locked */
void jobs_start(struct pool *pool, const struct pool_effect *effect);
void jobs_interrupt(struct pool *pool);
struct link *link_find(struct pool *pool, uint64_t worker);
/* Returns the link if that was its last reference: pass it to link_free once unlocked. */
struct link *link_unref(struct link *link);
/* Not locked. Accepts NULL. */
void link_free(struct link *link);

/* lease.c, locked */
void leases_settle(struct pool *pool, const struct pool_effect *effect);
void leases_revoke(struct pool *pool, uint64_t id);
void leases_heartbeat(struct pool *pool);

/* parked.c, locked */
void parked_keep_to_budget(struct pool *pool);

/* refusal.c, locked. Returns -1. */
int refusal_explain(const struct pool *pool, enum obstacle obstacle, struct error *err);
