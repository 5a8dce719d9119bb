/* The pool's rules, as a state machine: (state, event, now) -> (state, effects).
 *
 * It does no I/O, reads no clock and takes no lock. A store feeds it events one at a time and
 * carries out the effects, whose answers come back as events, in any order or not at all. The
 * state is plain data that refers to its own parts by index. Anyone may read it; only
 * machine_step changes it. An acquire or a release takes time linear in workers plus tickets.
 *
 *                                     .-> PARKED -.   (or reclaimed: back to LEASED)
 *                                     |           v
 *     CREATING ----> IDLE ----> LEASED ------> USED ----> RESETTING ----> IDLE
 *        |
 *     UNCONFIRMED ----> gone               any state ----> RETIRING ----> gone
 *
 * Where replicas share a machine, each event names its sender and each effect the replica that it
 * is for. Otherwise every replica below is 0.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "controller/client.h"
#include "pool/policy.h"
#include "pool/pool.h"

#define POOL_PREFIX_SIZE 24 /* leaves room in a worker's name for a dash and any serial number */
#define POOL_TEMPLATE_SIZE 64
#define POOL_TEMPLATES_MAX 32 /* that have workers or tickets at one time */
#define POOL_HOST_TEMPLATE 0  /* its place in the table */
#define POOL_REPLICAS_MAX 128
#define POOL_PARKED_BYTES_MAX (INT64_C(1) << 44) /* a guest says how much, so sums need a bound */
#define POOL_NO_MEMBER SIZE_MAX

/* An effect that has no answer after this long is taken to have an unknown outcome. */
#define POOL_ANSWER_TIMEOUT_MS 180000
#define POOL_INVENTORY_INTERVAL_MS 30000
#define POOL_RETRY_MS 1000 /* after a failed delete or inventory */
#define POOL_BACKOFF_MIN_MS 100
#define POOL_BACKOFF_MAX_MS 5000
/* After this many rounds of failed creates, callers with no other hope are refused at once. */
#define POOL_FAILURES_TO_REFUSE 3
/* Workers that leases held for a time to live must leave to calls. */
#define POOL_KEPT_FOR_CALLS 2

enum worker_state {
    WORKER_CREATING,
    WORKER_UNCONFIRMED, /* its create may or may not have happened */
    WORKER_IDLE,
    WORKER_LEASED,
    WORKER_PARKED,
    WORKER_USED, /* only within a step, which decides between reset and retirement */
    WORKER_RESETTING,
    WORKER_RETIRING,
    WORKER_STATE_COUNT,
};

/* Why a worker is deleted. */
enum eviction {
    EVICTION_NONE, /* a delete that repeats an earlier one */
    EVICTION_RESET_FAILED,
    EVICTION_RESET_UNPROVEN,
    EVICTION_DIED,
    EVICTION_LEASE_EXPIRED,
    EVICTION_CREATE_UNCONFIRMED,
    EVICTION_STRAY,
    EVICTION_OLD_REVISION,
    EVICTION_OTHER_TEMPLATE,
    EVICTION_OVER_CEILING,
    EVICTION_SURPLUS,
    EVICTION_DRAINING,
    EVICTION_COUNT,
};

/* What stands between a ticket and a worker. */
enum obstacle {
    OBSTACLE_STARTING, /* there is room, but its worker is not ready */
    OBSTACLE_CEILING,
    OBSTACLE_MEMBER_CAP,
    OBSTACLE_HOLD_LIMIT,
    OBSTACLE_QUEUE_FULL,
    OBSTACLE_CREATES_FAILING,
    OBSTACLE_NO_INVENTORY,
    OBSTACLE_DRAINING,
    OBSTACLE_NO_COORDINATION, /* its replica lost touch with the shared state */
    OBSTACLE_COUNT,
};

/* Times in the state are on the machine's own clock, `time`. */
struct pool_worker {
    uint64_t id;
    enum worker_state state;
    bool dead;              /* it is evicted as soon as nobody is using or building it */
    bool held;              /* LEASED for a time to live */
    bool delete_failed;     /* RETIRING, but its room cannot be counted on */
    bool listed;            /* within a step: the inventory names it */
    bool one_call;          /* LEASED: nobody will take it over */
    bool reclaimed;         /* LEASED: it had been parked */
    enum eviction eviction; /* RETIRING */
    size_t template;
    uint64_t revision;
    uint64_t stamp;      /* when it entered its state, for ordering */
    int64_t since;       /* the same in milliseconds */
    int64_t deadline;    /* of the lease, or of the answer it awaits */
    int64_t spare_since; /* IDLE: since when the pool could have done with one worker fewer */
    uint64_t lease;      /* LEASED: its owner. PARKED: the lease that parked it. */
    size_t member;
    int64_t parked_bytes;
    uint64_t replica; /* that has its channel, its lease or the work on it; 0 after EVENT_LEAVE */
    uint64_t fence;   /* of that channel or work. It only rises. */
    char name[WORKER_NAME_SIZE];
    struct worker_address address;
};

struct pool_ticket {
    uint64_t lease;
    uint64_t reclaim;
    uint64_t replica;
    size_t member;
    size_t template;
    int64_t deadline;
    enum obstacle obstacle;
    bool held;
    bool one_call;
    /* It may not queue, for want of a wait or of room. It stays only while a worker is being
     * made for it, and does not count as queued. */
    bool unqueued;
};

/* A slot with neither leases nor tickets is free. */
struct pool_member {
    int64_t leases;
    int64_t tickets;
    int64_t promised; /* within a step: tickets that have passed the cap */
    char name[POOL_MEMBER_MAX + 1];
};

struct pool_template {
    char name[POOL_TEMPLATE_SIZE];
    uint64_t revision;     /* compared for equality only, so it may be a digest */
    int64_t failures;      /* rounds of creates that failed in a row */
    uint64_t failed_stamp; /* when the last round was counted */
    int64_t retry_at;
    bool broken; /* creates keep failing, and none of its workers is left */
};

/* Any event of a replica's renews its presence. */
struct pool_replica {
    uint64_t id;
    int64_t started; /* as it says itself; the youngest one selects */
    int64_t deadline;
    bool draining;
};

/* What the settings say beside the policy. */
struct pool_terms {
    int64_t lease_ttl_ms;
    int64_t replica_ttl_ms; /* 0 unless the machine is shared */
    int64_t parked_budget;  /* in bytes */
};

enum inventory_state {
    INVENTORY_AWAITED, /* nothing is created before the first inventory */
    INVENTORY_KNOWN,
    INVENTORY_FAILED, /* nothing is created or admitted until one succeeds */
};

enum pool_event_type {
    EVENT_TICK,
    EVENT_ACQUIRE,   /* lease, member, template, held, one_call, reclaim */
    EVENT_HEARTBEAT, /* lease, entrusts */
    EVENT_RELEASE,   /* lease: gives up the worker, or the ticket if it still waits */
    EVENT_PARK,      /* lease, bytes: ends it, but keeps the worker as it is */
    EVENT_CREATED,   /* worker, outcome, address */
    EVENT_RESET,     /* worker, outcome */
    EVENT_DELETED,   /* worker, outcome */
    EVENT_DIED,      /* worker */
    EVENT_INVENTORY, /* inventory, outcome, names */
    EVENT_POLICY,    /* policy */
    /* template, revision, as_default: adds the template, in the place of an unused one if need be,
     * or selects its revision. Making the host's the default leaves its revision as it is. */
    EVENT_TEMPLATE,
    EVENT_DRAIN,
    EVENT_UNPARK,    /* lease: gives up the worker that it parked */
    EVENT_TAKE_OVER, /* lease, reclaim: the lease `reclaim` becomes the sender's, as `lease` */
    EVENT_LEAVE,     /* lease: it becomes nobody's, under the id `reclaim` if that is not 0 */
    /* started, revision, policy, terms: the sender's settings, which count if it is the youngest
     * replica that is not draining */
    EVENT_SELECT,
    EVENT_REVOKE,  /* lease: ends it as if it had expired, whoever holds it */
    EVENT_GOODBYE, /* ends the sender's presence */
};

/* Zero is no evidence, so that forgetting to give any cannot pass for success. */
enum outcome {
    OUTCOME_UNKNOWN,
    OUTCOME_FAILED,
    OUTCOME_DONE,
};

struct pool_event {
    enum pool_event_type type;
    uint64_t replica;
    uint64_t lease;       /* chosen by the caller; never 0 and never used twice */
    const char *member;   /* NULL or empty for none */
    const char *template; /* NULL for the default */
    bool held;            /* the lease is for a time to live, not for a call */
    uint64_t reclaim;     /* asks for the worker that this lease parked, or else a clean one */
    bool one_call;
    bool entrusts; /* the lease is no longer for one call */
    bool as_default;
    int64_t bytes;
    uint64_t worker;
    uint64_t fence; /* if not 0, an event about a worker counts only while that has this fence */
    struct worker_address address;
    enum outcome outcome;
    uint64_t inventory;
    const char *names; /* each followed by a NUL */
    size_t names_length;
    const struct pool_policy *policy;
    uint64_t revision;
    int64_t started;
    const struct pool_terms *terms;
};

enum pool_effect_type {
    EFFECT_GRANT,  /* lease, worker, name, reclaimed */
    EFFECT_REFUSE, /* lease, obstacle */
    EFFECT_REVOKE, /* lease: it has expired, or been taken over */
    EFFECT_CREATE, /* worker, name, template, revision */
    EFFECT_RESET,  /* worker, name, template, revision */
    EFFECT_DELETE, /* worker, name, eviction */
    EFFECT_LIST,   /* inventory */
};

struct pool_effect {
    enum pool_effect_type type;
    uint64_t replica;
    uint64_t fence;
    uint64_t lease;
    uint64_t worker;
    uint64_t inventory;
    size_t template;
    uint64_t revision;
    bool reclaimed;
    enum obstacle obstacle;
    enum eviction eviction;
    char name[WORKER_NAME_SIZE];
    struct worker_address address;
};

struct pool_machine {
    struct pool_policy policy;
    struct pool_terms terms;
    char prefix[POOL_PREFIX_SIZE];
    bool draining; /* every replica is */

    int64_t clock; /* the last `now` */
    int64_t time;  /* follows the clock forwards, and stands still when that jumps back */
    uint64_t last_stamp;
    uint64_t last_worker;

    bool in_demand;
    int64_t demand_seen_at;

    enum inventory_state inventory;
    uint64_t inventory_asked; /* the stamp of the request that is out, or 0 */
    int64_t inventory_due;    /* when to ask next, or to give up on that request */
    uint64_t inventory_replica;
    int64_t settled_at; /* an earlier machine's creates may arrive until then */

    struct pool_replica replicas[POOL_REPLICAS_MAX];
    size_t replica_count;
    uint64_t actor; /* within a step: the replica that gets the work */

    struct pool_template templates[POOL_TEMPLATES_MAX];
    size_t template_count;
    size_t default_template; /* the one that is kept warm */
    struct pool_worker *workers;
    size_t worker_count, worker_capacity;
    struct pool_ticket *tickets; /* oldest first */
    size_t ticket_count, ticket_capacity;
    struct pool_member *members;
    size_t member_count, member_capacity;

    /* What the last step asks for. Not part of the state. */
    struct pool_effect *effects;
    size_t effect_count, effect_capacity;
    int64_t wake_at; /* on the caller's clock: send a tick then, unless something else happens */
};

/* Workers are named `prefix`-1, `prefix`-2 and so on, so no earlier machine may have had the same
 * prefix. The first tick starts the pool. Call machine_free whatever the result. */
int machine_init(struct pool_machine *m, const struct pool_policy *policy, int64_t lease_ttl_ms,
                 const char *prefix, int64_t now_ms, struct error *err);
void machine_free(struct pool_machine *m);

/* Before the first step, for a machine that replicas share. Its fences start above `last_fence`.
 * With `succeeds`, it is known to replace one whose replicas may still be at work. */
void machine_share(struct pool_machine *m, const struct pool_terms *terms, uint64_t last_fence,
                   bool succeeds);

/* Makes room for a state of that size, and for the steps that follow. */
int machine_make_room(struct pool_machine *m, size_t workers, size_t tickets, size_t members,
                      struct error *err);
/* `to` is zeroed, or a machine. */
int machine_copy(struct pool_machine *to, const struct pool_machine *from, struct error *err);

/* Applies the event and replaces the effects. Returns 1, or 0 if the event came too late to count:
 * its lease had ended, its answer had been given up on, or its policy is not a later version.
 *
 * Only ACQUIRE, INVENTORY, POLICY, SELECT and TEMPLATE can fail, for a bad name or want of memory.
 * They then change nothing and have no effects. */
int machine_step(struct pool_machine *m, const struct pool_event *event, int64_t now_ms,
                 struct error *err);

/* Takes the memory that a POLICY event needs, so that the step cannot fail later. */
int machine_reserve(struct pool_machine *m, const struct pool_event *event, struct error *err);

/* An effect about the worker as it is now. */
struct pool_effect machine_effect_on(const struct pool_worker *worker, enum pool_effect_type type);

/* Takes NULL for the default. Returns template_count for an unknown name. */
size_t machine_find_template(const struct pool_machine *m, const char *name);
/* Returns replica_count if it is not present. */
size_t machine_find_replica(const struct pool_machine *m, uint64_t id);
size_t machine_count(const struct pool_machine *m, enum worker_state state);
size_t machine_queued(const struct pool_machine *m);
