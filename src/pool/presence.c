/* The replicas that share a machine: who is alive, who gets the work, and whose settings count. */
#include "base/util.h"
#include "pool/rules.h"

size_t machine_find_replica(const struct pool_machine *m, uint64_t id)
{
    size_t index = 0;
    while (index < m->replica_count && m->replicas[index].id != id)
        index++;
    return index;
}

static bool is_present(const struct pool_machine *m, uint64_t id)
{
    return machine_find_replica(m, id) < m->replica_count;
}

bool presence_is_draining(const struct pool_machine *m, uint64_t replica)
{
    size_t index = machine_find_replica(m, replica);
    return index < m->replica_count && m->replicas[index].draining;
}

/* Brings forward the deadlines of all that waits for a replica that is not there. Leases stay, for
 * others to take over, except those that nobody would. */
static void give_up_on_absent(struct pool_machine *m)
{
    for (size_t i = 0; i < m->ticket_count; i++) {
        struct pool_ticket *ticket = &m->tickets[i];
        if (!is_present(m, ticket->replica)) {
            ticket->deadline = m->time;
            ticket->obstacle = OBSTACLE_NO_COORDINATION;
        }
    }
    for (size_t i = 0; i < m->worker_count; i++) {
        struct pool_worker *worker = &m->workers[i];
        bool awaited =
            worker->state == WORKER_LEASED ? worker->one_call : worker->deadline != NEVER;
        if (awaited && !is_present(m, worker->replica))
            worker->deadline = m->time;
    }
    if (m->inventory_asked && !is_present(m, m->inventory_replica))
        m->inventory_due = m->time;
}

/* With no room, a newcomer takes the place of the replica that has been silent longest. */
static struct pool_replica *join(struct pool_machine *m, uint64_t id)
{
    struct pool_replica *place = &m->replicas[0];
    if (m->replica_count < POOL_REPLICAS_MAX) {
        place = &m->replicas[m->replica_count++];
    } else {
        for (size_t i = 1; i < m->replica_count; i++)
            place = m->replicas[i].deadline < place->deadline ? &m->replicas[i] : place;
    }
    *place = (struct pool_replica){.id = id};
    return place;
}

/* The work goes to the sender, which hears of it soonest, unless that is about to stop. */
static void choose_actor(struct pool_machine *m, uint64_t sender)
{
    const struct pool_replica *best = NULL;
    for (size_t i = 0; i < m->replica_count; i++) {
        const struct pool_replica *replica = &m->replicas[i];
        if (!replica->draining &&
            (!best || replica->id == sender || replica->deadline > best->deadline))
            best = replica;
    }
    m->draining = !best;
    m->actor = best ? best->id : sender;
}

void presence_update(struct pool_machine *m, const struct pool_event *event, int64_t gap_ms)
{
    int64_t renewed = m->time + m->terms.replica_ttl_ms;
    /* When nobody at all was heard from, the store was away, and that is no replica's death. */
    for (size_t i = 0; gap_ms > m->terms.replica_ttl_ms / 2 && i < m->replica_count; i++)
        m->replicas[i].deadline = renewed;

    size_t index = machine_find_replica(m, event->replica);
    bool changed = index == m->replica_count;
    struct pool_replica *sender = changed ? join(m, event->replica) : &m->replicas[index];
    sender->deadline = event->type == EVENT_GOODBYE ? m->time : renewed;
    sender->draining |= event->type == EVENT_DRAIN;

    for (size_t i = m->replica_count; i-- > 0;) {
        if (m->replicas[i].deadline <= m->time) {
            m->replicas[i] = m->replicas[--m->replica_count];
            changed = true;
        }
    }
    if (changed)
        give_up_on_absent(m);
    choose_actor(m, event->replica);
}

static bool is_younger(const struct pool_replica *a, const struct pool_replica *b)
{
    return a->started != b->started ? a->started > b->started : a->id > b->id;
}

/* If the last to speak selected, old and new replicas would replace the pool in turns for as long
 * as a rollout lasts. */
bool presence_select(struct pool_machine *m, const struct pool_event *event)
{
    struct pool_replica *sender = &m->replicas[machine_find_replica(m, event->replica)];
    sender->started = event->started;
    if (sender->draining)
        return false;
    for (size_t i = 0; i < m->replica_count; i++) {
        if (!m->replicas[i].draining && is_younger(&m->replicas[i], sender))
            return false;
    }
    m->templates[POOL_HOST_TEMPLATE].revision = event->revision;
    m->terms = *event->terms;
    if (event->policy->version == m->policy.version)
        m->policy = *event->policy;
    return true;
}
