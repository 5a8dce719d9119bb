/* Tickets: how they enter and leave the queue, and what each member has. */
#include <stdio.h>
#include <string.h>

#include "pool/rules.h"

static bool member_is_free(const struct pool_member *member)
{
    return member->leases == 0 && member->tickets == 0;
}

static size_t find_or_add_member(struct pool_machine *m, const char *name)
{
    while (m->member_count > 0 && member_is_free(&m->members[m->member_count - 1]))
        m->member_count--;

    size_t slot = m->member_count;
    for (size_t i = m->member_count; i-- > 0;) {
        if (member_is_free(&m->members[i]))
            slot = i;
        else if (strcmp(m->members[i].name, name) == 0)
            return i;
    }
    if (slot == m->member_count)
        m->member_count++;
    m->members[slot] = (struct pool_member){0};
    snprintf(m->members[slot].name, sizeof m->members[slot].name, "%s", name);
    return slot;
}

static void leave(struct pool_machine *m, const struct pool_ticket *ticket)
{
    if (ticket->member != POOL_NO_MEMBER)
        m->members[ticket->member].tickets--;
}

void queue_refuse(struct pool_machine *m, const struct pool_ticket *ticket, enum obstacle obstacle)
{
    leave(m, ticket);
    struct pool_effect *effect = machine_emit(m, EFFECT_REFUSE, NULL);
    effect->replica = ticket->replica;
    effect->lease = ticket->lease;
    effect->obstacle = obstacle;
}

void queue_grant(struct pool_machine *m, const struct pool_ticket *ticket,
                 struct pool_worker *worker)
{
    worker->reclaimed = worker->state == WORKER_PARKED;
    leave(m, ticket);
    worker_enter(m, worker, WORKER_LEASED);
    worker->lease = ticket->lease;
    worker->member = ticket->member;
    worker->held = ticket->held;
    worker->one_call = ticket->one_call;
    /* The replica that has the worker's channel goes on with it. Any other needs a new one. */
    if (worker->replica != ticket->replica)
        worker->fence = worker->stamp;
    worker->replica = ticket->replica;
    if (ticket->member != POOL_NO_MEMBER)
        m->members[ticket->member].leases++;
    machine_emit(m, EFFECT_GRANT, worker);
}

/* In the last eighth, a member gets a place only while it has fewer tickets than there are places
 * left. Or one member's backlog would have everybody else refused. */
static bool is_full_for(const struct pool_machine *m, size_t member)
{
    int64_t left = m->policy.acquire_queue_max - (int64_t)machine_queued(m);
    int64_t own = member == POOL_NO_MEMBER ? 0 : (int64_t)m->members[member].tickets;
    return left <= own && left <= m->policy.acquire_queue_max / 8;
}

/* A ticket enters even a full queue: those ahead may all be at their caps, and then it is served
 * in this very step. If not, balance refuses it. */
void queue_add(struct pool_machine *m, const struct pool_event *event, size_t template)
{
    int64_t wait_ms = m->policy.acquire_wait_seconds * 1000;
    struct pool_ticket ticket = {
        .lease = event->lease,
        .reclaim = event->reclaim,
        .member = POOL_NO_MEMBER,
        .template = template,
        .deadline = m->time + (wait_ms > 0 ? wait_ms : POOL_ANSWER_TIMEOUT_MS),
        .replica = event->replica,
        .held = event->held,
        .one_call = event->one_call,
    };
    if (m->inventory == INVENTORY_FAILED) {
        queue_refuse(m, &ticket, OBSTACLE_NO_INVENTORY);
        return;
    }
    if (event->member && event->member[0])
        ticket.member = find_or_add_member(m, event->member);
    bool full = is_full_for(m, ticket.member);
    ticket.unqueued = wait_ms == 0 || full;
    if (ticket.member != POOL_NO_MEMBER)
        m->members[ticket.member].tickets++;
    m->tickets[m->ticket_count++] = ticket;
}

bool queue_cancel(struct pool_machine *m, uint64_t lease)
{
    for (size_t i = 0; i < m->ticket_count; i++) {
        struct pool_ticket *ticket = &m->tickets[i];
        if (ticket->lease == lease) {
            leave(m, ticket);
            m->ticket_count--;
            memmove(ticket, ticket + 1, (m->ticket_count - i) * sizeof *ticket);
            return true;
        }
    }
    return false;
}

void queue_expire(struct pool_machine *m)
{
    size_t kept = 0;
    for (size_t i = 0; i < m->ticket_count; i++) {
        const struct pool_ticket *ticket = &m->tickets[i];
        if (ticket->deadline <= m->time)
            queue_refuse(m, ticket, ticket->obstacle);
        else if (kept++ != i)
            m->tickets[kept - 1] = *ticket;
    }
    m->ticket_count = kept;
}
