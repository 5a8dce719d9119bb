/* A seeded simulation of the pool's state machine.
 *
 *     world.c   what really happens: callers, a controller and a clock, all unreliable
 *     agenda.c  the order in which it happens
 *     model.c   what a correct pool must believe, given only the events and effects so far
 *     checks.c  the rules, held against the model after every step
 *     replicas.c  all three, for the episodes in which replicas share the machine
 *     main.c    episodes: a storm of faults, then calm, in which the pool must converge
 *
 * The model shares no code with the machine, and reads its state only to compare the totals. */
#pragma once

#include "pool/machine.h"

#define TEMPLATES 3
#define MEMBERS 4 /* numbered from 1; 0 is no member */
#define SLOTS 512 /* more jails, records or waiters than any episode has */
#define LEASE_TTL_MS 30000
#define REPLICAS 3 /* numbered from 1 */
#define REPLICA_TTL_MS 20000
#define SETTLING_MS 15000
#define PARKED_BUDGET 2 /* of a shared machine; every parked worker takes 1 */

/* The paths that a run must reach for its silence to mean anything. */
enum path {
    PATH_GRANT_AT_ONCE,
    PATH_GRANT_AFTER_WAIT,
    PATH_GRANT_WITHOUT_QUEUE,
    PATH_GRANT_PAST_CAPPED,
    PATH_RECLAIM,
    PATH_RECLAIM_MISSED,
    PATH_PARKED_GIVEN_UP,
    PATH_CANCEL,
    PATH_LATE_RELEASE,
    PATH_LATE_ANSWER,
    PATH_DOUBT_CLEARED,
    PATH_MISSING_FROM_INVENTORY,
    PATH_LEASED_OVER_CEILING,
    PATH_QUEUE_OVER_LIMIT,
    PATH_LONG_BACKOFF,
    PATH_STALE_POLICY,
    PATH_CLOCK_BACK,
    PATH_CLOCK_FORWARD,
    PATH_RESTART,
    PATH_CONVERGED,
    PATH_REPLICA_DIED,
    PATH_TAKE_OVER,
    PATH_OVER_BUDGET,
    PATH_REFUSAL,                                  /* plus an obstacle */
    PATH_EVICTION = PATH_REFUSAL + OBSTACLE_COUNT, /* plus an eviction */
    PATH_COUNT = PATH_EVICTION + EVICTION_COUNT,
};

/* The truth about one worker. A key is a worker's name as a number. */
struct jail {
    uint64_t key;
    uint64_t user; /* the lease that has left its traces in it, or 0 if it is clean */
    bool occupied; /* that lease has not let go, whether or not it has expired */
    bool hidden;   /* being rebuilt, and so in no inventory */
};

enum phase {
    BUILDING,
    IN_DOUBT,
    READY,
    OWNED,
    PARKED,
    CLEANING,
    DELETING,
    /* No step may end with a record in one of these. */
    RETURNED,
    EXPIRED,
    CONDEMNED,
    PHASE_COUNT,
};

struct caller {
    uint64_t lease;
    uint64_t reclaim;
    size_t member;
    size_t template;
    uint64_t replica;
    bool held;
    bool one_call;
    bool may_queue;
    uint64_t step;
    int64_t deadline;
};

/* A worker that the pool must count. */
struct record {
    uint64_t key;
    uint64_t worker;
    enum phase phase;
    uint64_t step; /* when it entered the phase */
    int64_t deadline;
    size_t template;
    uint64_t revision;
    bool dead;
    uint64_t replica;
    uint64_t fence;
    struct caller owner;
};

struct replica_model {
    bool present, draining;
    int64_t heard_at, started;
};

struct template_model {
    uint64_t revision;
    int64_t failures; /* since a create last worked */
    int64_t rounds;
    uint64_t round_step;
    int64_t failed_at;
    int64_t troubled_at; /* by that, or by the death of an idle worker */
    int64_t no_create_before;
    int64_t ready;
    int64_t ready_since;      /* since when `ready` has not been 0 */
    uint64_t newest_given_up; /* in this step: when that worker had been parked */
};

struct model {
    struct pool_policy policy;
    bool draining;
    bool has_inventory;
    bool inventory_failed;
    uint64_t inventory_asked;
    uint64_t inventory_step;
    int64_t started_at, inventory_asked_at, settled_at, stepped_at;
    bool has_had_workers;
    uint64_t taken_over; /* in this step: the worker */
    struct replica_model replicas[REPLICAS + 1];
    bool made_room; /* in this step, by giving up a parked worker or one of another template */
    int64_t in[PHASE_COUNT];
    struct template_model templates[TEMPLATES];
    size_t record_count, waiter_count;
    struct record records[SLOTS];
    struct caller waiters[SLOTS]; /* oldest first */
};

struct happening;

struct world {
    uint64_t generation; /* of the service; it is the prefix of its workers' names */
    bool calm;
    bool shared;
    uint64_t silent, leaving; /* replicas, or 0 */
    int64_t silent_until;
    int64_t started[REPLICAS + 1];
    uint64_t announcements;
    int64_t announcement_due;
    uint64_t fault_percent;
    uint64_t arrival_gap_ms;
    size_t templates_in_use;
    int64_t creates_fail_until, lists_fail_until;
    int64_t trickle_until;
    uint64_t last_lease, last_stray;
    uint64_t parked[8]; /* the latest leases to park */
    size_t jail_count;
    struct jail jails[SLOTS];
    struct happening *agenda; /* a heap, soonest first */
    size_t agenda_count, agenda_capacity;
};

struct sim {
    uint64_t seed;
    uint64_t random;
    bool trace;
    uint64_t step;
    int64_t now;  /* true time */
    int64_t skew; /* what the machine's clock is ahead of it */
    uint64_t reached[PATH_COUNT];
    struct pool_machine machine;
    struct world world;
    struct model model;
};

/* main.c */
_Noreturn void sim_fail(const struct sim *sim, const char *rule);
#define REQUIRE(sim, condition, rule) ((condition) ? (void)0 : sim_fail(sim, rule))
/* From 0 to bound - 1. */
uint64_t sim_random(struct sim *sim, uint64_t bound);
/* One step of the machine, with all checks. */
void sim_send(struct sim *sim, struct pool_event event);

/* world.c */
void world_start(struct sim *sim);
void world_free(struct world *world);
/* Moves on to the next thing that happens, or to the machine's next tick. */
void world_advance(struct sim *sim);
void world_carry_out(struct sim *sim, const struct pool_effect *effect);
void world_calm_down(struct sim *sim, int64_t trickle_ms);
struct jail *world_jail(struct world *world, uint64_t key);
uint64_t key_of(const char *name);

/* model.c */
void model_start(struct sim *sim, const struct pool_policy *policy);
/* Returns whether the event ought to count. */
bool model_event(struct sim *sim, const struct pool_event *event);
void model_effect(struct sim *sim, const struct pool_effect *effect);
struct record *model_record(struct model *model, uint64_t key);
/* Returns waiter_count if there is none. */
size_t model_waiter(const struct model *model, uint64_t lease);

/* replicas.c */
void replicas_start(struct sim *sim);
void replicas_upset(struct sim *sim);
void replica_announce(struct sim *sim);
/* One that is not silent, or 0 if the machine is not shared. */
uint64_t replica_any(struct sim *sim);
bool replica_is_silent(const struct sim *sim, uint64_t replica);
void model_presence(struct sim *sim, const struct pool_event *event);
bool model_select(struct sim *sim, const struct pool_event *event);
void check_replica_effect(struct sim *sim, const struct pool_effect *effect);

/* checks.c */
/* Before the model and the world learn of the effect. */
void check_effect(struct sim *sim, const struct pool_effect *effect);
void check_step(struct sim *sim);
void check_shrunk(struct sim *sim);
void check_converged(struct sim *sim);
