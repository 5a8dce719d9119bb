/* What the files of the state machine share. Functions that apply an event return false if it
 * came too late to count. */
#pragma once

#include "pool/machine.h"

#define NEVER INT64_MAX

/* machine.c */

/* Appends an effect, about `worker` unless that is NULL. There is always room. */
struct pool_effect *machine_emit(struct pool_machine *m, enum pool_effect_type type,
                                 const struct pool_worker *worker);

/* workers.c: the life of one worker */

struct pool_worker *worker_add(struct pool_machine *m);
/* Moves the last worker into its place. */
void worker_remove(struct pool_machine *m, struct pool_worker *worker);
void worker_enter(struct pool_machine *m, struct pool_worker *worker, enum worker_state state);
void worker_retire(struct pool_machine *m, struct pool_worker *worker, enum eviction reason);
struct pool_worker *worker_of_lease(struct pool_machine *m, enum worker_state state,
                                    uint64_t lease);

void workers_expire(struct pool_machine *m);
/* Evicts those that are free but dead or of an old revision. */
void workers_sweep(struct pool_machine *m);
bool workers_heartbeat(struct pool_machine *m, const struct pool_event *event);
bool workers_end_lease(struct pool_machine *m, const struct pool_event *event,
                       enum worker_state next);
bool workers_park(struct pool_machine *m, const struct pool_event *event);
bool workers_take_over(struct pool_machine *m, const struct pool_event *event);
bool workers_leave(struct pool_machine *m, const struct pool_event *event);
bool workers_revoke(struct pool_machine *m, uint64_t lease);
bool workers_unpark(struct pool_machine *m, uint64_t lease);
bool workers_answer(struct pool_machine *m, const struct pool_event *event);

/* queue.c: tickets and members */

void queue_add(struct pool_machine *m, const struct pool_event *event, size_t template);
bool queue_cancel(struct pool_machine *m, uint64_t lease);
void queue_expire(struct pool_machine *m);
/* These two settle a ticket, which the caller then drops from the queue. */
void queue_grant(struct pool_machine *m, const struct pool_ticket *ticket,
                 struct pool_worker *worker);
void queue_refuse(struct pool_machine *m, const struct pool_ticket *ticket, enum obstacle obstacle);

/* presence.c: the replicas that share the machine */

/* Renews or ends the sender's presence, and gives up on the dead. `gap_ms` have passed since the
 * last step. */
void presence_update(struct pool_machine *m, const struct pool_event *event, int64_t gap_ms);
bool presence_is_draining(const struct pool_machine *m, uint64_t replica);
bool presence_select(struct pool_machine *m, const struct pool_event *event);

/* A replica sends no create once half its presence has passed without word from the state. */
static inline int64_t settling_ms(const struct pool_machine *m)
{
    return m->terms.replica_ttl_ms * 3 / 4;
}

/* inventory.c: reconciliation with the controller's list */

void inventory_ask_if_due(struct pool_machine *m);
bool inventory_apply(struct pool_machine *m, const struct pool_event *event);

/* balance.c: who gets a worker, and which workers come and go. `newcomer` is the lease of a
 * ticket that arrived in this step, or 0. */

void balance(struct pool_machine *m, uint64_t newcomer);
