/* The state machine under a mutex, and the threads around it.
 *
 *     callers (lease.c) ----.                   .--> grants and refusals wake the callers
 *     timer (pool.c) -------+--> driver_step ---+
 *     channels' on_lost ----+                   '--> creates, resets, deletes and lists become
 *     answers of jobs ------'                        jobs on the crew's threads (jobs.c)
 *
 * That is the memory store. With the Valkey store (shared/courier.h) the machine here is a copy of
 * the latest state seen, events go to the courier, and the courier starts the effects.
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
    uint64_t fence;
    struct wire_channel *channel;
    int references; /* the pool's or a job's, and the lease's */
    bool current;   /* it is in pool->links */
    bool lost;
    LIST_ENTRY(link) entry;
};

enum lease_state {
    LEASE_WAITING,
    LEASE_GRANTED,
    LEASE_REFUSED,
};

struct template_choice {
    char name[POOL_TEMPLATE_SIZE];
    uint64_t revision; /* as the controller knows it */
    bool is_default;
};

struct lease {
    struct template_choice template;
    struct pool *pool;
    uint64_t id;
    enum lease_state state;
    bool entered; /* the shared state has had its ticket */
    bool revoked;
    struct pool_effect answer; /* the grant or the refusal */
    struct link *link;         /* when granted, once there is a channel */
    int wake_fd;               /* while its caller waits, or else -1 */
    int64_t asked_us;
    int64_t granted_us;
    TAILQ_ENTRY(lease) entry; /* in pool->waiting or pool->granted */
};

TAILQ_HEAD(lease_list, lease);

struct pool {
    struct controller *controller;
    const struct settings *settings;
    struct records *records;
    struct courier *courier; /* NULL for the memory store */
    int64_t heartbeat_ms;
    struct pool_terms terms;
    struct crew *crew;
    pthread_t timer;
    bool timer_started;
    pthread_mutex_t edit_mutex; /* orders edits while they are saved; taken before `mutex` */

    pthread_mutex_t mutex; /* guards the rest, and every link and lease */
    pthread_cond_t timer_wake;
    pthread_cond_t answered; /* a job has ended, or the courier has news */
    int64_t timer_due;
    bool draining;
    bool closing;
    int64_t stepped_ms; /* on our own clock, which the machine's need not be */

    struct pool_machine machine;
    struct meter meter;
    LIST_HEAD(, link) links;
    LIST_HEAD(, job) greetings; /* jobs that wait for a new guest */
    struct lease_list waiting;
    struct lease_list granted;
    uint64_t last_lease;

    char image[WORKER_IMAGE_SIZE]; /* of the host template's revision */

    /* The latest of each. */
    struct error create_error;
    struct error reset_error;
    struct error list_error;
};

/* Those marked "locked" are called with the mutex held. */

/* pool.c, locked. With the Valkey store, those marked "waits" let go of the mutex meanwhile. */

/* Steps the machine and starts the effects; returns what machine_step does. Waits. After
 * ERROR_UNAVAILABLE the event may have been applied. */
int driver_step(struct pool *pool, const struct pool_event *event, struct error *err);
/* For an event that cannot fail, points to nothing and may be applied twice. The Valkey store keeps
 * it until it can be applied. Returns false if it is known not to have counted. */
bool driver_tell(struct pool *pool, struct pool_event event);
/* Waits until what has been told is applied, or cannot be for now. */
void driver_flush(struct pool *pool);
/* The same, and brings the machine here up to date. Waits. */
int driver_refresh(struct pool *pool, struct error *err);
/* Fails while the store is known to be out of reach. */
int driver_check(struct pool *pool, struct error *err);
void driver_start_effect(struct pool *pool, const struct pool_effect *effect);

/* jobs.c, locked */
void jobs_start(struct pool *pool, const struct pool_effect *effect);
/* Withdraws the link, and closes it on another thread. */
void jobs_drop_link(struct pool *pool, struct link *link);
void jobs_interrupt(struct pool *pool);

/* link.c, locked */
struct link *link_find(struct pool *pool, uint64_t worker);
void link_adopt(struct link *link);
/* The pool's reference passes to the caller. Accepts NULL. */
struct link *link_withdraw(struct link *link);
/* Returns the link if that was its last reference: pass it to link_free once unlocked. */
struct link *link_unref(struct link *link);
/* link.c, not locked */
/* Has one reference and no channel. NULL without memory. */
struct link *link_new(struct pool *pool, const struct pool_effect *effect);
/* Takes `fd`, and waits for the guest's greeting. */
int link_greet(struct link *link, int fd, int64_t deadline_ms, struct error *err);
/* Accepts NULL. */
void link_free(struct link *link);

/* lease.c, locked */
struct lease *leases_find(struct lease_list *list, uint64_t id);
void leases_settle(struct pool *pool, const struct pool_effect *effect);
void leases_revoke(struct pool *pool, uint64_t id);
void leases_heartbeat(struct pool *pool);

/* templates.c, not locked */

/* Finds what `name` means now, and tells the machine if that is news, or with `insist`. */
int templates_choose(struct pool *pool, const char *name, bool insist, struct template_choice *out,
                     struct error *err);
void templates_refresh(struct pool *pool);
/* The controller's number for a revision of the machine's. The host's stands for an image. */
uint64_t templates_revision(size_t index, uint64_t revision);

/* refusal.c, locked. Returns -1. */
int refusal_explain(const struct pool *pool, enum obstacle obstacle, struct error *err);
