/* The life of one worker: what leases, answers and deadlines do to it. */
#include "base/util.h"
#include "pool/rules.h"

/* A worker that dies this soon after it was ready would otherwise be rebuilt in a tight loop. */
#define DIED_YOUNG_MS 1000

struct pool_worker *worker_add(struct pool_machine *m)
{
    struct pool_worker *worker = &m->workers[m->worker_count++];
    *worker = (struct pool_worker){.id = ++m->last_worker, .member = POOL_NO_MEMBER};
    return worker;
}

void worker_remove(struct pool_machine *m, struct pool_worker *worker)
{
    *worker = m->workers[--m->worker_count];
}

void worker_enter(struct pool_machine *m, struct pool_worker *worker, enum worker_state state)
{
    if (worker->state == WORKER_LEASED && worker->member != POOL_NO_MEMBER)
        m->members[worker->member].leases--;
    worker->state = state;
    worker->stamp = ++m->last_stamp;
    worker->since = m->time;
    worker->spare_since = m->time;

    if (state == WORKER_LEASED) {
        worker->deadline = m->time + m->terms.lease_ttl_ms;
    } else if (state == WORKER_CREATING || state == WORKER_RESETTING || state == WORKER_RETIRING) {
        worker->deadline = m->time + POOL_ANSWER_TIMEOUT_MS;
        worker->replica = m->actor;
        worker->fence = worker->stamp;
    } else {
        worker->deadline = NEVER;
    }
}

void worker_retire(struct pool_machine *m, struct pool_worker *worker, enum eviction reason)
{
    worker_enter(m, worker, WORKER_RETIRING);
    worker->eviction = reason;
    machine_emit(m, EFFECT_DELETE, worker);
}

struct pool_worker *worker_of_lease(struct pool_machine *m, enum worker_state state, uint64_t lease)
{
    for (size_t i = 0; i < m->worker_count; i++) {
        if (m->workers[i].state == state && m->workers[i].lease == lease)
            return &m->workers[i];
    }
    return NULL;
}

static void pause_creates(struct pool_machine *m, size_t template, int64_t delay_ms)
{
    m->templates[template].retry_at = MAX(m->templates[template].retry_at, m->time + delay_ms);
}

/* Creates that were under way together count as one round, so that one fault is one failure. */
static void back_off(struct pool_machine *m, const struct pool_worker *failed)
{
    struct pool_template *template = &m->templates[failed->template];
    if (template->failures == 0 || failed->stamp > template->failed_stamp) {
        template->failures++;
        template->failed_stamp = m->last_stamp;
    }
    int64_t delay = (int64_t)POOL_BACKOFF_MIN_MS << MIN(template->failures - 1, 16);
    pause_creates(m, failed->template, MIN(delay, POOL_BACKOFF_MAX_MS));
}

/* A controller across a network may be out of reach, and callers should soon be told that. */
static void suspect_controller(struct pool_machine *m)
{
    if (m->replica_count > 0 && !m->inventory_asked && m->inventory == INVENTORY_KNOWN)
        m->inventory_due = MIN(m->inventory_due, m->time + POOL_RETRY_MS / 2);
}

static void finish_create(struct pool_machine *m, struct pool_worker *worker, enum outcome outcome)
{
    if (outcome == OUTCOME_DONE) {
        m->templates[worker->template].failures = 0;
        worker_enter(m, worker, WORKER_IDLE);
        return;
    }
    back_off(m, worker);
    suspect_controller(m);
    if (outcome == OUTCOME_FAILED) {
        worker_remove(m, worker);
        return;
    }
    worker_enter(m, worker, WORKER_UNCONFIRMED);
    if (!m->inventory_asked && m->inventory == INVENTORY_KNOWN)
        m->inventory_due = m->time;
}

static void finish_reset(struct pool_machine *m, struct pool_worker *worker, enum outcome outcome)
{
    if (outcome == OUTCOME_DONE)
        worker_enter(m, worker, WORKER_IDLE);
    else if (outcome == OUTCOME_FAILED)
        worker_retire(m, worker, EVICTION_RESET_FAILED);
    else
        worker_retire(m, worker, EVICTION_RESET_UNPROVEN);
}

static void finish_delete(struct pool_machine *m, struct pool_worker *worker, enum outcome outcome)
{
    if (outcome == OUTCOME_DONE) {
        worker_remove(m, worker);
        return;
    }
    worker->delete_failed = true;
    worker->deadline = m->time + POOL_RETRY_MS;
    suspect_controller(m);
}

bool workers_answer(struct pool_machine *m, const struct pool_event *event)
{
    size_t index = 0;
    while (index < m->worker_count && m->workers[index].id != event->worker)
        index++;
    if (index == m->worker_count)
        return false;

    struct pool_worker *worker = &m->workers[index];
    if (event->fence && event->fence != worker->fence)
        return false;
    if (event->type == EVENT_CREATED && worker->state == WORKER_CREATING) {
        worker->address = event->address;
        finish_create(m, worker, event->outcome);
    } else if (event->type == EVENT_RESET && worker->state == WORKER_RESETTING) {
        worker->address = event->address;
        finish_reset(m, worker, event->outcome);
    } else if (event->type == EVENT_DELETED && worker->state == WORKER_RETIRING) {
        finish_delete(m, worker, event->outcome);
    } else if (event->type == EVENT_DIED) {
        worker->dead = true;
    } else {
        return false;
    }
    return true;
}

/* The worker of the event's lease, if that is the sender's. */
static struct pool_worker *owned(struct pool_machine *m, const struct pool_event *event)
{
    struct pool_worker *worker = worker_of_lease(m, WORKER_LEASED, event->lease);
    return worker && worker->replica == event->replica ? worker : NULL;
}

bool workers_heartbeat(struct pool_machine *m, const struct pool_event *event)
{
    struct pool_worker *worker = owned(m, event);
    if (!worker)
        return false;
    worker->deadline = m->time + m->terms.lease_ttl_ms;
    worker->one_call &= !event->entrusts;
    return true;
}

bool workers_end_lease(struct pool_machine *m, const struct pool_event *event,
                       enum worker_state next)
{
    struct pool_worker *worker = owned(m, event);
    if (worker)
        worker_enter(m, worker, next);
    return worker != NULL;
}

static void keep_to_budget(struct pool_machine *m)
{
    for (;;) {
        struct pool_worker *oldest = NULL;
        int64_t total = 0;
        for (size_t i = 0; i < m->worker_count; i++) {
            struct pool_worker *worker = &m->workers[i];
            if (worker->state != WORKER_PARKED)
                continue;
            total += worker->parked_bytes;
            if (!oldest || worker->stamp < oldest->stamp)
                oldest = worker;
        }
        if (!oldest || total <= m->terms.parked_budget)
            return;
        worker_enter(m, oldest, WORKER_USED);
    }
}

bool workers_park(struct pool_machine *m, const struct pool_event *event)
{
    struct pool_worker *worker = owned(m, event);
    if (!worker)
        return false;
    worker_enter(m, worker, WORKER_PARKED);
    worker->parked_bytes = MIN(MAX(event->bytes, 0), POOL_PARKED_BYTES_MAX);
    keep_to_budget(m);
    return true;
}

bool workers_take_over(struct pool_machine *m, const struct pool_event *event)
{
    struct pool_worker *worker = worker_of_lease(m, WORKER_LEASED, event->reclaim);
    if (!worker)
        return false;
    machine_emit(m, EFFECT_REVOKE, worker);
    worker->lease = event->lease;
    worker->replica = event->replica;
    worker->fence = ++m->last_stamp;
    worker->deadline = m->time + m->terms.lease_ttl_ms;
    worker->one_call = false;
    worker->reclaimed = false;
    machine_emit(m, EFFECT_GRANT, worker);
    return true;
}

bool workers_leave(struct pool_machine *m, const struct pool_event *event)
{
    struct pool_worker *worker = owned(m, event);
    if (!worker)
        return false;
    worker->lease = event->reclaim ? event->reclaim : event->lease;
    worker->replica = 0;
    worker->fence = ++m->last_stamp;
    worker->one_call = false;
    return true;
}

bool workers_unpark(struct pool_machine *m, uint64_t lease)
{
    struct pool_worker *parked = worker_of_lease(m, WORKER_PARKED, lease);
    if (parked)
        worker_enter(m, parked, WORKER_USED);
    return parked != NULL;
}

static void expire(struct pool_machine *m, struct pool_worker *worker)
{
    if (worker->state == WORKER_LEASED) {
        /* Its owner may still be talking to it, so no reset could prove it clean. */
        machine_emit(m, EFFECT_REVOKE, worker);
        worker_retire(m, worker, EVICTION_LEASE_EXPIRED);
    } else if (worker->state == WORKER_CREATING) {
        finish_create(m, worker, OUTCOME_UNKNOWN);
    } else if (worker->state == WORKER_RESETTING) {
        finish_reset(m, worker, OUTCOME_UNKNOWN);
    } else {
        worker->delete_failed = true;
        worker_retire(m, worker, EVICTION_NONE);
    }
}

bool workers_revoke(struct pool_machine *m, uint64_t lease)
{
    struct pool_worker *revoked = worker_of_lease(m, WORKER_LEASED, lease);
    if (revoked)
        expire(m, revoked);
    return revoked != NULL;
}

void workers_expire(struct pool_machine *m)
{
    for (size_t i = 0; i < m->worker_count; i++) {
        if (m->workers[i].deadline <= m->time)
            expire(m, &m->workers[i]);
    }
}

void workers_sweep(struct pool_machine *m)
{
    for (size_t i = 0; i < m->worker_count; i++) {
        struct pool_worker *worker = &m->workers[i];
        enum worker_state state = worker->state;
        if (state != WORKER_IDLE && state != WORKER_PARKED && state != WORKER_USED)
            continue;

        if (worker->dead) {
            if (state == WORKER_IDLE && m->time - worker->since < DIED_YOUNG_MS)
                pause_creates(m, worker->template, POOL_BACKOFF_MIN_MS);
            worker_retire(m, worker, EVICTION_DIED);
        } else if (worker->revision != m->templates[worker->template].revision) {
            worker_retire(m, worker, EVICTION_OLD_REVISION);
        } else if (m->draining && state == WORKER_USED) {
            worker_retire(m, worker, EVICTION_DRAINING);
        }
    }
}
