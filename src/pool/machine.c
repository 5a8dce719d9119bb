/* One step of the state machine: make room, let time pass, apply the event, balance the pool. */
#include "pool/machine.h"

#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "pool/rules.h"

/* At worst a step revokes a worker's lease, deletes it, and creates another in its place. */
#define EFFECTS_PER_WORKER 3
#define EFFECTS_SPARE 2

#define LONG_AGO (INT64_MIN / 2)

/* Returns the array, moved if need be. Leaves it as it was and sets *failed without memory. */
static void *grow(void *items, size_t *capacity, size_t needed, size_t size, bool *failed)
{
    if (*failed || needed <= *capacity)
        return items;
    size_t larger = MAX(needed, 2 * *capacity);
    void *moved = reallocarray(items, larger, size);
    if (!moved) {
        *failed = true;
        return items;
    }
    *capacity = larger;
    return moved;
}

static size_t count_names(const struct pool_event *event)
{
    size_t count = 0;
    for (size_t i = 0; i < event->names_length; i++)
        count += event->names[i] == '\0';
    return count;
}

int machine_make_room(struct pool_machine *m, size_t workers, size_t tickets, size_t members,
                      struct error *err)
{
    bool failed = false;
    workers = MAX(workers, (size_t)m->policy.pool_max_allocated);
    m->workers = grow(m->workers, &m->worker_capacity, workers, sizeof *m->workers, &failed);
    size_t effects = EFFECTS_PER_WORKER * m->worker_capacity + tickets + EFFECTS_SPARE;
    m->effects = grow(m->effects, &m->effect_capacity, effects, sizeof *m->effects, &failed);
    m->tickets = grow(m->tickets, &m->ticket_capacity, tickets, sizeof *m->tickets, &failed);
    m->members = grow(m->members, &m->member_capacity, members, sizeof *m->members, &failed);
    return failed ? error_no_memory(err) : 0;
}

/* All memory is taken here, for the worst that later events can do, so that no release or answer
 * is ever lost for want of it. */
int machine_reserve(struct pool_machine *m, const struct pool_event *event, struct error *err)
{
    size_t workers = MAX(m->worker_count, (size_t)m->policy.pool_max_allocated);
    size_t tickets = m->ticket_count;
    size_t members = m->member_count;
    if (event->type == EVENT_ACQUIRE) {
        tickets++;
        members++;
    } else if (event->type == EVENT_INVENTORY) {
        workers += count_names(event);
    } else if (event->type == EVENT_POLICY || event->type == EVENT_SELECT) {
        workers = MAX(workers, (size_t)event->policy->pool_max_allocated);
    } else {
        return 0;
    }
    return machine_make_room(m, workers, tickets, members, err);
}

int machine_init(struct pool_machine *m, const struct pool_policy *policy, int64_t lease_ttl_ms,
                 const char *prefix, int64_t now_ms, struct error *err)
{
    *m = (struct pool_machine){
        .policy = *policy,
        .terms = {.lease_ttl_ms = lease_ttl_ms, .parked_budget = INT64_MAX},
        .clock = now_ms,
        .demand_seen_at = LONG_AGO,
        .templates = {{.name = TEMPLATE_HOST}},
        .template_count = 1,
        .wake_at = now_ms,
    };
    snprintf(m->prefix, sizeof m->prefix, "%s", prefix);
    return machine_reserve(m, &(struct pool_event){.type = EVENT_POLICY, .policy = policy}, err);
}

void machine_share(struct pool_machine *m, const struct pool_terms *terms, uint64_t last_fence,
                   bool succeeds)
{
    m->terms = *terms;
    m->last_stamp = last_fence;
    m->settled_at = succeeds ? settling_ms(m) : 0;
}

static void *copy_items(void *to, const void *from, size_t count, size_t size)
{
    return count ? memcpy(to, from, count * size) : to;
}

int machine_copy(struct pool_machine *to, const struct pool_machine *from, struct error *err)
{
    to->policy = from->policy;
    if (machine_make_room(to, from->worker_count, from->ticket_count, from->member_count, err) < 0)
        return -1;
    const struct pool_machine room = *to;
    *to = *from;
    to->workers = copy_items(room.workers, from->workers, from->worker_count, sizeof *to->workers);
    to->tickets = copy_items(room.tickets, from->tickets, from->ticket_count, sizeof *to->tickets);
    to->members = copy_items(room.members, from->members, from->member_count, sizeof *to->members);
    to->effects = room.effects;
    to->worker_capacity = room.worker_capacity;
    to->ticket_capacity = room.ticket_capacity;
    to->member_capacity = room.member_capacity;
    to->effect_capacity = room.effect_capacity;
    to->effect_count = 0;
    return 0;
}

void machine_free(struct pool_machine *m)
{
    free(m->workers);
    free(m->tickets);
    free(m->members);
    free(m->effects);
    *m = (struct pool_machine){0};
}

struct pool_effect machine_effect_on(const struct pool_worker *worker, enum pool_effect_type type)
{
    struct pool_effect effect = {
        .type = type,
        .replica = worker->replica,
        .fence = worker->fence,
        .worker = worker->id,
        .lease = worker->lease,
        .template = worker->template,
        .revision = worker->revision,
        .reclaimed = type == EFFECT_GRANT && worker->reclaimed,
        .eviction = worker->eviction,
        .address = worker->address,
    };
    memcpy(effect.name, worker->name, sizeof effect.name);
    return effect;
}

struct pool_effect *machine_emit(struct pool_machine *m, enum pool_effect_type type,
                                 const struct pool_worker *worker)
{
    struct pool_effect *effect = &m->effects[m->effect_count++];
    *effect = worker ? machine_effect_on(worker, type)
                     : (struct pool_effect){.type = type, .replica = m->actor};
    return effect;
}

size_t machine_find_template(const struct pool_machine *m, const char *name)
{
    if (!name)
        return m->default_template;
    size_t index = 0;
    while (index < m->template_count && strcmp(m->templates[index].name, name) != 0)
        index++;
    return index;
}

/* Returns POOL_TEMPLATES_MAX if every place is in use. */
static size_t find_free_template(const struct pool_machine *m)
{
    if (m->template_count < POOL_TEMPLATES_MAX)
        return m->template_count;
    bool used[POOL_TEMPLATES_MAX] = {[POOL_HOST_TEMPLATE] = true};
    used[m->default_template] = true;
    for (size_t i = 0; i < m->worker_count; i++)
        used[m->workers[i].template] = true;
    for (size_t i = 0; i < m->ticket_count; i++)
        used[m->tickets[i].template] = true;
    size_t index = 0;
    while (index < POOL_TEMPLATES_MAX && used[index])
        index++;
    return index;
}

static int check_names(const struct pool_machine *m, const struct pool_event *event,
                       struct error *err)
{
    if (event->member && strlen(event->member) > POOL_MEMBER_MAX)
        return error_set(err, ERROR_INVALID, "a member's name may have at most %d bytes",
                         POOL_MEMBER_MAX);
    if (!event->template || machine_find_template(m, event->template) < m->template_count)
        return 0;
    if (event->type != EVENT_TEMPLATE)
        return error_set(err, ERROR_NOT_FOUND, "there is no template \"%s\"", event->template);
    if (strlen(event->template) >= POOL_TEMPLATE_SIZE)
        return error_set(err, ERROR_INVALID, "a template's name may have at most %d bytes",
                         POOL_TEMPLATE_SIZE - 1);
    if (find_free_template(m) == POOL_TEMPLATES_MAX)
        return error_set(
            err, ERROR_BUSY,
            "at most %d templates can have workers at one time; try again when one is unused",
            POOL_TEMPLATES_MAX);
    return 0;
}

/* The reserve is counted over all templates, so the old default's would keep the new one cold. */
static void change_default(struct pool_machine *m, size_t index)
{
    for (size_t i = 0; i < m->worker_count; i++)
        if (m->workers[i].state == WORKER_IDLE && m->workers[i].template == m->default_template)
            worker_retire(m, &m->workers[i], EVICTION_OTHER_TEMPLATE);
    m->default_template = index;
}

static void select_revision(struct pool_machine *m, const struct pool_event *event)
{
    size_t index = machine_find_template(m, event->template);
    if (index == m->template_count) {
        index = find_free_template(m);
        m->template_count = MAX(m->template_count, index + 1);
        m->templates[index] = (struct pool_template){0};
        snprintf(m->templates[index].name, POOL_TEMPLATE_SIZE, "%s", event->template);
    }
    if (event->as_default && index != m->default_template)
        change_default(m, index);
    struct pool_template *template = &m->templates[index];
    if (template->revision == event->revision || (event->as_default && index == POOL_HOST_TEMPLATE))
        return;
    /* The new revision may be the remedy for what was failing. */
    template->revision = event->revision;
    template->failures = 0;
}

static bool apply(struct pool_machine *m, const struct pool_event *event)
{
    switch (event->type) {
    case EVENT_TICK:
    case EVENT_GOODBYE:
        break;
    case EVENT_ACQUIRE:
        queue_add(m, event, machine_find_template(m, event->template));
        break;
    case EVENT_HEARTBEAT:
        return workers_heartbeat(m, event);
    case EVENT_RELEASE:
        return workers_end_lease(m, event, WORKER_USED) || queue_cancel(m, event->lease);
    case EVENT_PARK:
        return workers_park(m, event);
    case EVENT_TAKE_OVER:
        return workers_take_over(m, event);
    case EVENT_LEAVE:
        return workers_leave(m, event);
    case EVENT_REVOKE:
        return workers_revoke(m, event->lease);
    case EVENT_SELECT:
        return presence_select(m, event);
    case EVENT_UNPARK:
        return workers_unpark(m, event->lease);
    case EVENT_CREATED:
    case EVENT_RESET:
    case EVENT_DELETED:
    case EVENT_DIED:
        return workers_answer(m, event);
    case EVENT_INVENTORY:
        return inventory_apply(m, event);
    case EVENT_POLICY:
        if (event->policy->version <= m->policy.version)
            return false;
        m->policy = *event->policy;
        break;
    case EVENT_TEMPLATE:
        select_revision(m, event);
        break;
    case EVENT_DRAIN:
        m->draining |= !event->replica;
        break;
    }
    return true;
}

static int64_t sooner(const struct pool_machine *m, int64_t next, int64_t candidate)
{
    return candidate > m->time ? MIN(next, candidate) : next;
}

/* The next moment at which a rule could fire with no event. There always is one, because
 * inventories recur. */
static int64_t next_deadline(const struct pool_machine *m)
{
    int64_t cooldown = m->policy.burst_idle_ttl_seconds * 1000;
    int64_t next = m->inventory_due;
    if (!m->in_demand)
        next = sooner(m, next, m->demand_seen_at + cooldown);
    for (size_t i = 0; i < m->template_count; i++)
        next = sooner(m, next, m->templates[i].retry_at);
    for (size_t i = 0; i < m->replica_count; i++)
        next = sooner(m, next, m->replicas[i].deadline);
    for (size_t i = 0; i < m->ticket_count; i++)
        next = sooner(m, next, m->tickets[i].deadline);
    for (size_t i = 0; i < m->worker_count; i++) {
        const struct pool_worker *worker = &m->workers[i];
        bool idle = worker->state == WORKER_IDLE;
        next = sooner(m, next, idle ? worker->spare_since + cooldown : worker->deadline);
    }
    return next;
}

int machine_step(struct pool_machine *m, const struct pool_event *event, int64_t now_ms,
                 struct error *err)
{
    m->effect_count = 0;
    if (check_names(m, event, err) < 0 || machine_reserve(m, event, err) < 0)
        return -1;

    int64_t gap_ms = MAX(now_ms - m->clock, 0);
    m->time += gap_ms;
    m->clock = now_ms;
    if (m->in_demand)
        m->demand_seen_at = m->time;

    /* Deadlines come before the event, so that being late does not depend on who ticked first. */
    if (event->replica)
        presence_update(m, event, gap_ms);
    workers_expire(m);
    queue_expire(m);
    bool counted = apply(m, event);
    workers_sweep(m);
    balance(m, event->type == EVENT_ACQUIRE ? event->lease : 0);
    inventory_ask_if_due(m);

    m->wake_at = now_ms + (next_deadline(m) - m->time);
    return counted;
}

size_t machine_count(const struct pool_machine *m, enum worker_state state)
{
    size_t count = 0;
    for (size_t i = 0; i < m->worker_count; i++)
        count += m->workers[i].state == state;
    return count;
}

size_t machine_queued(const struct pool_machine *m)
{
    size_t count = 0;
    for (size_t i = 0; i < m->ticket_count; i++)
        count += !m->tickets[i].unqueued;
    return count;
}
