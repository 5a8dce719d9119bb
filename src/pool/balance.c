/* Balancing, which ends every step: who gets a worker, and which workers come and go.
 *
 * No worker is bound to a ticket before it is granted. Each step counts the workers afresh and
 * walks the queue from its head, and each ticket lays claim to one worker that is on its way, or
 * has one made. What is left unclaimed is the clean reserve. */
#include <inttypes.h>
#include <stdio.h>

#include "base/util.h"
#include "pool/rules.h"

#define ANY_TEMPLATE SIZE_MAX

/* Failures that nothing has tried to disprove for this long no longer count. Otherwise an empty
 * pool would stay unready, and so get no caller to make it try. */
#define FORGET_FAILURES_MS 10000

struct stock {
    int64_t in[WORKER_STATE_COUNT]; /* only workers that are alive and of the current revision */
    int64_t claimed;                /* of those on their way to being idle */
};

struct plan {
    struct pool_machine *m;
    int64_t in[WORKER_STATE_COUNT];
    struct stock stock[POOL_TEMPLATES_MAX];
    int64_t undeletable;
    int64_t room_claimed;
    int64_t held; /* leases for a time to live, granted or promised */
};

static bool is_usable(const struct pool_machine *m, const struct pool_worker *worker)
{
    return !worker->dead && worker->revision == m->templates[worker->template].revision;
}

/* Every change of a worker's state in this file goes between a tally of -1 and one of +1. */
static void tally(struct plan *plan, const struct pool_worker *worker, int change)
{
    plan->in[worker->state] += change;
    if (is_usable(plan->m, worker))
        plan->stock[worker->template].in[worker->state] += change;
    if (worker->state == WORKER_LEASED && worker->held)
        plan->held += change;
    if (worker->delete_failed)
        plan->undeletable += change;
}

/* Workers that are not on their way out. */
static int64_t staying(const struct plan *plan)
{
    return (int64_t)plan->m->worker_count - plan->in[WORKER_RETIRING] -
           plan->in[WORKER_UNCONFIRMED];
}

/* Unclaimed places under the ceiling, once those on their way out have gone. */
static int64_t room(const struct plan *plan)
{
    return plan->m->policy.pool_max_allocated - staying(plan) - plan->undeletable -
           plan->room_claimed;
}

/* Unclaimed workers that will become idle. */
static int64_t incoming(const struct stock *stock)
{
    return stock->in[WORKER_CREATING] + stock->in[WORKER_USED] + stock->in[WORKER_RESETTING] -
           stock->claimed;
}

static int64_t spare(const struct plan *plan)
{
    int64_t count = plan->in[WORKER_IDLE];
    for (size_t i = 0; i < plan->m->template_count; i++)
        count += incoming(&plan->stock[i]);
    return count;
}

/* The worker that has been in the state longest, or NULL. */
static struct pool_worker *oldest(struct plan *plan, enum worker_state state, size_t template)
{
    if ((template == ANY_TEMPLATE ? plan->in : plan->stock[template].in)[state] == 0)
        return NULL;
    struct pool_worker *found = NULL;
    for (size_t i = 0; i < plan->m->worker_count; i++) {
        struct pool_worker *worker = &plan->m->workers[i];
        if (worker->state == state && (template == ANY_TEMPLATE || worker->template == template) &&
            (!found || worker->stamp < found->stamp))
            found = worker;
    }
    return found;
}

static void retire(struct plan *plan, struct pool_worker *worker, enum eviction reason)
{
    tally(plan, worker, -1);
    worker_retire(plan->m, worker, reason);
    tally(plan, worker, +1);
}

static void give_up(struct plan *plan, struct pool_worker *parked)
{
    tally(plan, parked, -1);
    worker_enter(plan->m, parked, WORKER_USED);
    tally(plan, parked, +1);
}

static bool creates_paused(const struct pool_machine *m, size_t template)
{
    return m->inventory != INVENTORY_KNOWN || m->time < m->templates[template].retry_at;
}

static bool try_create(struct plan *plan, size_t template)
{
    struct pool_machine *m = plan->m;
    int64_t creates = plan->in[WORKER_CREATING] + plan->in[WORKER_UNCONFIRMED];
    if (creates_paused(m, template) || creates >= m->policy.max_concurrent_creates ||
        (int64_t)m->worker_count >= m->policy.pool_max_allocated)
        return false;

    struct pool_worker *worker = worker_add(m);
    worker->template = template;
    worker->revision = m->templates[template].revision;
    snprintf(worker->name, sizeof worker->name, "%s-%" PRIu64, m->prefix, worker->id);
    worker_enter(m, worker, WORKER_CREATING);
    machine_emit(m, EFFECT_CREATE, worker);
    tally(plan, worker, +1);
    return true;
}

static void shrink_to_ceiling(struct plan *plan)
{
    static const enum worker_state cheapest_first[] = {WORKER_USED, WORKER_IDLE, WORKER_PARKED};
    for (size_t i = 0; i < ARRAY_SIZE(cheapest_first); i++) {
        while (staying(plan) > plan->m->policy.pool_max_allocated &&
               plan->in[cheapest_first[i]] > 0)
            retire(plan, oldest(plan, cheapest_first[i], ANY_TEMPLATE), EVICTION_OVER_CEILING);
    }
}

/* Workers are handed out oldest first, so a trickle of calls would keep every one of them from
 * cooling down. Hence the one that leaves takes the newest cooldown with it, not its own. */
static void pass_on_cooldown(struct pool_machine *m, struct pool_worker *leaving)
{
    struct pool_worker *newest = leaving;
    for (size_t i = 0; i < m->worker_count; i++) {
        struct pool_worker *worker = &m->workers[i];
        if (worker->state == WORKER_IDLE && worker->template == leaving->template &&
            worker->spare_since > newest->spare_since)
            newest = worker;
    }
    newest->spare_since = leaving->spare_since;
}

static bool try_grant(struct plan *plan, struct pool_ticket *ticket)
{
    struct pool_worker *worker = NULL;
    if (ticket->reclaim)
        worker = worker_of_lease(plan->m, WORKER_PARKED, ticket->reclaim);
    ticket->reclaim = 0;
    if (!worker || worker->template != ticket->template) {
        worker = oldest(plan, WORKER_IDLE, ticket->template);
        if (!worker)
            return false;
        pass_on_cooldown(plan->m, worker);
    }
    tally(plan, worker, -1);
    queue_grant(plan->m, ticket, worker);
    tally(plan, worker, +1);
    return true;
}

/* A free worker of another template that no ticket further ahead has claimed, or NULL. */
static struct pool_worker *spare_of_other_template(struct plan *plan, size_t wanted)
{
    struct pool_worker *worker = NULL;
    for (size_t i = 0; !worker && i < plan->m->template_count; i++) {
        if (i != wanted && incoming(&plan->stock[i]) > 0)
            worker = oldest(plan, WORKER_USED, i);
        if (i != wanted && !worker)
            worker = oldest(plan, WORKER_IDLE, i);
    }
    return worker;
}

/* The worker to give up for a ticket that cannot have one created now, or NULL. */
static struct pool_worker *find_victim(struct plan *plan, size_t template, bool at_once)
{
    const struct pool_machine *m = plan->m;
    bool paused = creates_paused(m, template);
    if (!paused && room(plan) <= 0) {
        struct pool_worker *other = spare_of_other_template(plan, template);
        return other ? other : oldest(plan, WORKER_PARKED, ANY_TEMPLATE);
    }
    /* That delete may be for this very ticket, which must not cost a second worker. */
    bool awaits_delete =
        (int64_t)m->worker_count + plan->room_claimed >= m->policy.pool_max_allocated;
    return awaits_delete && !paused && !at_once ? NULL : oldest(plan, WORKER_PARKED, template);
}

/* Finds or makes a worker for a ticket to wait for. With `at_once`, waiting for a reset or for
 * the chance to create will do only in place of giving a worker up. */
static bool claim(struct plan *plan, size_t template, bool at_once)
{
    struct stock *stock = &plan->stock[template];
    bool coming = incoming(stock) > 0;
    if ((coming && (!at_once || stock->in[WORKER_CREATING] > 0)) || try_create(plan, template)) {
        stock->claimed++;
        return true;
    }

    /* One victim is not enough where workers that cannot be deleted overfill the pool. */
    for (struct pool_worker *victim; (victim = find_victim(plan, template, at_once));) {
        if (coming || victim->template == template) {
            if (!coming)
                give_up(plan, victim);
            stock->claimed++;
            return true;
        }
        retire(plan, victim, EVICTION_OTHER_TEMPLATE);
        if (room(plan) > 0) {
            plan->room_claimed++;
            return true;
        }
    }
    if (at_once || room(plan) <= 0 || creates_paused(plan->m, template))
        return false;
    plan->room_claimed++;
    return true;
}

static bool at_member_cap(const struct pool_machine *m, const struct pool_ticket *ticket)
{
    if (ticket->member == POOL_NO_MEMBER)
        return false;
    const struct pool_member *member = &m->members[ticket->member];
    return member->leases + member->promised >= m->policy.max_concurrent_per_member;
}

static bool at_hold_limit(const struct plan *plan, const struct pool_ticket *ticket)
{
    int64_t ceiling = plan->m->policy.pool_max_allocated;
    return ticket->held && ceiling > POOL_KEPT_FOR_CALLS &&
           plan->held >= ceiling - POOL_KEPT_FOR_CALLS;
}

static enum obstacle shortage(const struct plan *plan, size_t template)
{
    const struct pool_machine *m = plan->m;
    int64_t built = staying(plan) - plan->in[WORKER_CREATING] + plan->undeletable;
    if (built >= m->policy.pool_max_allocated)
        return OBSTACLE_CEILING;
    if (m->inventory == INVENTORY_FAILED)
        return OBSTACLE_NO_INVENTORY;
    return m->templates[template].failures > 0 ? OBSTACLE_CREATES_FAILING : OBSTACLE_STARTING;
}

static void refuse_unqueued(struct pool_machine *m, const struct pool_ticket *ticket)
{
    bool fault =
        ticket->obstacle == OBSTACLE_CREATES_FAILING || ticket->obstacle == OBSTACLE_NO_INVENTORY;
    bool may_wait = m->policy.acquire_wait_seconds > 0;
    queue_refuse(m, ticket, may_wait && !fault ? OBSTACLE_QUEUE_FULL : ticket->obstacle);
}

/* Returns whether the ticket goes on waiting. */
static bool serve(struct plan *plan, struct pool_ticket *ticket, bool is_new)
{
    struct pool_machine *m = plan->m;
    if (m->draining || (ticket->replica && presence_is_draining(m, ticket->replica))) {
        queue_refuse(m, ticket, OBSTACLE_DRAINING);
        return false;
    }

    bool capped = at_member_cap(m, ticket);
    if (capped || at_hold_limit(plan, ticket)) {
        ticket->obstacle = capped ? OBSTACLE_MEMBER_CAP : OBSTACLE_HOLD_LIMIT;
        if (ticket->unqueued)
            refuse_unqueued(m, ticket);
        return !ticket->unqueued;
    }
    if (try_grant(plan, ticket))
        return false;

    /* A shared controller may be gone for long, and no worker comes free without it. */
    if (ticket->replica && m->inventory == INVENTORY_FAILED) {
        queue_refuse(m, ticket, OBSTACLE_NO_INVENTORY);
        return false;
    }

    bool claimed = claim(plan, ticket->template, is_new && ticket->unqueued);
    ticket->obstacle = shortage(plan, ticket->template);
    if (!claimed && m->templates[ticket->template].broken) {
        queue_refuse(m, ticket, OBSTACLE_CREATES_FAILING);
        return false;
    }
    if (!claimed && ticket->unqueued) {
        refuse_unqueued(m, ticket);
        return false;
    }
    if (ticket->member != POOL_NO_MEMBER)
        m->members[ticket->member].promised++;
    plan->held += ticket->held;
    return true;
}

static void serve_queue(struct plan *plan, uint64_t newcomer)
{
    struct pool_machine *m = plan->m;
    for (size_t i = 0; i < m->member_count; i++)
        m->members[i].promised = 0;

    size_t kept = 0;
    for (size_t i = 0; i < m->ticket_count; i++) {
        struct pool_ticket *ticket = &m->tickets[i];
        if (serve(plan, ticket, ticket->lease == newcomer) && kept++ != i)
            m->tickets[kept - 1] = *ticket;
    }
    m->ticket_count = kept;
}

static bool has_cooled(const struct pool_machine *m, int64_t since)
{
    return m->time - since >= m->policy.burst_idle_ttl_seconds * 1000;
}

static void top_up(struct plan *plan, int64_t reserve)
{
    while (spare(plan) < reserve || staying(plan) < plan->m->policy.warm_pool_min) {
        if (try_create(plan, plan->m->default_template))
            continue;
        if (spare(plan) + MAX(room(plan), 0) >= reserve || plan->in[WORKER_PARKED] == 0)
            return;
        give_up(plan, oldest(plan, WORKER_PARKED, ANY_TEMPLATE));
    }
}

/* Whether an idle worker stays so that, in its place, one of another template will go. */
static bool is_favoured(const struct plan *plan, const struct pool_worker *worker, int64_t reserve)
{
    int64_t alike = plan->stock[worker->template].in[WORKER_IDLE];
    return worker->template == plan->m->default_template && alike < plan->in[WORKER_IDLE] &&
           alike <= MAX(reserve, plan->m->policy.warm_pool_min);
}

static void trim(struct plan *plan, enum worker_state state, int64_t reserve)
{
    struct pool_machine *m = plan->m;
    for (size_t i = 0; i < m->worker_count && plan->in[state] > 0; i++) {
        struct pool_worker *worker = &m->workers[i];
        if (worker->state != state || !has_cooled(m, worker->spare_since))
            continue;
        if (staying(plan) <= m->policy.warm_pool_min || spare(plan) <= reserve)
            return;
        if (state == WORKER_IDLE ? !is_favoured(plan, worker, reserve)
                                 : incoming(&plan->stock[worker->template]) > 0)
            retire(plan, worker, EVICTION_SURPLUS);
    }
}

static void start_resets(struct pool_machine *m)
{
    for (size_t i = 0; i < m->worker_count; i++) {
        if (m->workers[i].state == WORKER_USED) {
            worker_enter(m, &m->workers[i], WORKER_RESETTING);
            machine_emit(m, EFFECT_RESET, &m->workers[i]);
        }
    }
}

static void judge_templates(const struct plan *plan)
{
    struct pool_machine *m = plan->m;
    for (size_t i = 0; i < m->template_count; i++) {
        struct pool_template *template = &m->templates[i];
        const int64_t *in = plan->stock[i].in;
        if (in[WORKER_CREATING] == 0 && m->time - template->retry_at >= FORGET_FAILURES_MS)
            template->failures = 0;
        int64_t left = in[WORKER_IDLE] + in[WORKER_LEASED] + in[WORKER_PARKED] + in[WORKER_USED] +
                       in[WORKER_RESETTING];
        template->broken = left == 0 && template->failures >= POOL_FAILURES_TO_REFUSE;
    }
}

/* Returns the clean reserve that it calls for. */
static int64_t judge_demand(const struct plan *plan)
{
    struct pool_machine *m = plan->m;
    m->in_demand = m->ticket_count > 0 || plan->in[WORKER_LEASED] + plan->in[WORKER_PARKED] > 0;
    bool quiet = !m->in_demand && has_cooled(m, m->demand_seen_at);
    return quiet ? 0 : m->policy.pool_target_idle;
}

void balance(struct pool_machine *m, uint64_t newcomer)
{
    struct plan plan = {.m = m};
    for (size_t i = 0; i < m->worker_count; i++)
        tally(&plan, &m->workers[i], +1);
    judge_templates(&plan);
    shrink_to_ceiling(&plan);
    serve_queue(&plan, newcomer);

    int64_t reserve = judge_demand(&plan);
    if (!m->draining)
        top_up(&plan, reserve);
    trim(&plan, WORKER_USED, reserve);
    /* Anew, since the last parked worker may just have been given up. */
    reserve = judge_demand(&plan);
    trim(&plan, WORKER_IDLE, reserve);
    if (m->template_count > 1) /* A favoured one may have outlasted the others by now. */
        trim(&plan, WORKER_IDLE, reserve);

    /* Last, so that no worker is reset only to be retired. */
    if (plan.in[WORKER_USED] > 0)
        start_resets(m);
}
