/* Reconciliation: comparing the workers the pool counts with those the controller lists.
 *
 * A list is old by the time it arrives. It says something only about workers that have not changed
 * state since it was asked for. */
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "pool/rules.h"

void inventory_ask_if_due(struct pool_machine *m)
{
    if (m->time < m->inventory_due)
        return;
    m->inventory_asked = ++m->last_stamp;
    m->inventory_due = m->time + POOL_ANSWER_TIMEOUT_MS;
    m->inventory_replica = m->actor;
    machine_emit(m, EFFECT_LIST, NULL)->inventory = m->inventory_asked;
}

static struct pool_worker *worker_named(struct pool_machine *m, const char *name)
{
    for (size_t i = 0; i < m->worker_count; i++) {
        if (strcmp(m->workers[i].name, name) == 0)
            return &m->workers[i];
    }
    return NULL;
}

static void delete_stray(struct pool_machine *m, const char *name)
{
    size_t length = strlen(m->prefix);
    if (strncmp(name, m->prefix, length) == 0 && name[length] == '-') {
        /* Nearly always one of ours that was deleted while the list was on its way, and counting
         * that would break the ceiling. Names are not reused, so deleting it again is harmless. */
        snprintf(machine_emit(m, EFFECT_DELETE, NULL)->name, WORKER_NAME_SIZE, "%s", name);
        return;
    }
    struct pool_worker *worker = worker_add(m);
    snprintf(worker->name, sizeof worker->name, "%s", name);
    worker_retire(m, worker, EVICTION_STRAY);
}

static void mark_listed(struct pool_machine *m, const struct pool_event *event)
{
    for (size_t i = 0; i < m->worker_count; i++)
        m->workers[i].listed = false;

    for (size_t at = 0; at < event->names_length;) {
        const char *name = event->names + at;
        size_t length = strnlen(name, event->names_length - at);
        at += length + 1;
        if (at > event->names_length || length == 0 || length >= WORKER_NAME_SIZE)
            continue;
        struct pool_worker *worker = worker_named(m, name);
        if (worker)
            worker->listed = true;
        else
            delete_stray(m, name);
    }
}

static void reconcile(struct pool_machine *m, struct pool_worker *worker)
{
    switch (worker->state) {
    case WORKER_UNCONFIRMED:
        if (worker->listed)
            worker_retire(m, worker, EVICTION_CREATE_UNCONFIRMED);
        else
            worker_remove(m, worker);
        break;
    case WORKER_IDLE:
    case WORKER_LEASED:
    case WORKER_PARKED:
        worker->dead |= !worker->listed;
        break;
    default:
        break; /* it is being built or deleted, and may rightly be there or not */
    }
}

/* Workers that a new shared machine finds are those of one that was lost, whose replicas may not
 * know it yet. Only a list that is asked for when they must know shows all that they made. */
static bool is_unsettled(struct pool_machine *m, const struct pool_event *event)
{
    int64_t asked_at = m->inventory_due - POOL_ANSWER_TIMEOUT_MS;
    if (m->last_worker == 0 && event->names_length > 0)
        m->settled_at = settling_ms(m);
    return asked_at < m->settled_at;
}

bool inventory_apply(struct pool_machine *m, const struct pool_event *event)
{
    if (!m->inventory_asked || event->inventory != m->inventory_asked)
        return false;
    m->inventory_asked = 0;
    if (event->outcome != OUTCOME_DONE) {
        m->inventory = INVENTORY_FAILED;
        m->inventory_due = m->time + POOL_RETRY_MS;
        return true;
    }

    bool unsettled = is_unsettled(m, event);
    mark_listed(m, event);
    for (size_t i = m->worker_count; i-- > 0;) {
        if (m->workers[i].stamp < event->inventory)
            reconcile(m, &m->workers[i]);
    }
    if (unsettled) {
        m->inventory = INVENTORY_AWAITED;
        m->inventory_due = MAX(m->settled_at, m->time);
        return true;
    }
    m->inventory = INVENTORY_KNOWN;
    int64_t interval = POOL_INVENTORY_INTERVAL_MS;
    if (m->terms.replica_ttl_ms)
        interval = MIN(interval, m->terms.replica_ttl_ms);
    bool in_doubt = machine_count(m, WORKER_UNCONFIRMED) > 0;
    m->inventory_due = m->time + (in_doubt ? 0 : interval);
    return true;
}
