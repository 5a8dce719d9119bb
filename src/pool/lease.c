/* A caller's side of the pool: asking, waiting, and the release boundary. */
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/util.h"
#include "pool/driver.h"
#include "wire/channel.h"

/* Dead idle workers run out. Workers that die between their greeting and our waking may not. */
#define DEAD_AFTER_WAITING_MAX 3
#define TEMPLATE_TRIES 4
#define DIAL_GREETING_MS 10000

struct lease *leases_find(struct lease_list *list, uint64_t id)
{
    struct lease *lease = TAILQ_FIRST(list);
    while (lease && lease->id != id)
        lease = TAILQ_NEXT(lease, entry);
    return lease;
}

void leases_settle(struct pool *pool, const struct pool_effect *effect)
{
    /* A ticket can run out in the very step that gives it up. */
    struct lease *lease = leases_find(&pool->waiting, effect->lease);
    if (!lease)
        return;
    TAILQ_REMOVE(&pool->waiting, lease, entry);
    lease->answer = *effect;

    if (effect->type == EFFECT_GRANT) {
        lease->state = LEASE_GRANTED;
        lease->link = link_find(pool, effect->worker);
        if (lease->link && lease->link->fence != effect->fence)
            lease->link = NULL;
        if (lease->link)
            lease->link->references++;
        lease->granted_us = clock_now_us();
        TAILQ_INSERT_TAIL(&pool->granted, lease, entry);
        meter_count(&pool->meter, TALLY_LEASE, pool->stepped_ms);
        timing_add(&pool->meter.wait, lease->granted_us - lease->asked_us);
    } else {
        lease->state = LEASE_REFUSED;
        meter_count(&pool->meter, TALLY_REFUSAL + effect->obstacle, pool->stepped_ms);
    }
    if (lease->wake_fd >= 0)
        eventfd_write(lease->wake_fd, 1);
}

void leases_revoke(struct pool *pool, uint64_t id)
{
    struct lease *lease = leases_find(&pool->granted, id);
    if (!lease || lease->revoked)
        return;
    log_warn("a lease has ended while in use: it had no heartbeat for SANDBOX_LEASE_TTL_SECONDS, "
             "or another replica took it over or ended it, or the pool began anew");
    lease->revoked = true;
    if (lease->link)
        wire_abort(lease->link->channel);
}

void leases_heartbeat(struct pool *pool)
{
    for (struct lease *lease = TAILQ_FIRST(&pool->granted); lease; lease = TAILQ_NEXT(lease, entry))
        driver_tell(pool, (struct pool_event){.type = EVENT_HEARTBEAT, .lease = lease->id});
}

void pool_abort_leases(struct pool *pool)
{
    SCOPED_LOCK(&pool->mutex);
    for (struct lease *lease = TAILQ_FIRST(&pool->granted); lease;
         lease = TAILQ_NEXT(lease, entry)) {
        lease->revoked = true;
        if (lease->link)
            wire_abort(lease->link->channel);
    }
}

/* Locked. Gives the lease its id, and sends the event that asks for it. */
static int enter(struct lease *lease, struct pool_event *event, struct error *err)
{
    struct pool *pool = lease->pool;
    if (driver_check(pool, err) < 0) {
        meter_count(&pool->meter, TALLY_REFUSAL + OBSTACLE_NO_COORDINATION, clock_now_ms());
        return -1;
    }
    event->lease = lease->id = ++pool->last_lease;
    lease->state = LEASE_WAITING;
    TAILQ_INSERT_TAIL(&pool->waiting, lease, entry);
    return driver_step(pool, event, err);
}

/* Sets *position to the ticket's place in the queue, or to 0 if it was granted at once. */
static int ask(struct lease *lease, const struct pool_request *request, size_t *position,
               struct error *err)
{
    struct pool *pool = lease->pool;
    const struct pool_machine *m = &pool->machine;
    SCOPED_LOCK(&pool->mutex);
    struct pool_event event = {.type = EVENT_ACQUIRE,
                               .member = request->member,
                               .template = lease->template.name,
                               .held = request->held,
                               .one_call = request->one_call,
                               .reclaim = request->reclaim};
    if (enter(lease, &event, err) < 0)
        return -1;
    meter_count(&pool->meter, TALLY_ARRIVAL, pool->stepped_ms);

    *position = 0;
    if (lease->state == LEASE_GRANTED)
        return 0;
    if (lease->state == LEASE_REFUSED)
        return refusal_explain(pool, lease->answer.obstacle, err);

    *position = m->ticket_count;
    while (*position > 1 && m->tickets[*position - 1].lease != lease->id)
        --*position;
    if (m->tickets[*position - 1].obstacle == OBSTACLE_STARTING)
        meter_count(&pool->meter, TALLY_COLD_START, pool->stepped_ms);
    lease->wake_fd = eventfd(0, EFD_CLOEXEC);
    return lease->wake_fd < 0 ? error_errno(err, "wait for a worker") : 0;
}

/* The machine ends every wait, so this needs no deadline of its own. */
static int await_turn(struct lease *lease, int cancel_fd, struct error *err)
{
    struct pollfd fds[] = {
        {.fd = lease->wake_fd, .events = POLLIN},
        {.fd = cancel_fd, .events = POLLRDHUP},
    };
    if (clock_poll(fds, ARRAY_SIZE(fds), NO_DEADLINE) < 0)
        return error_errno(err, "wait for a worker");

    struct pool *pool = lease->pool;
    SCOPED_LOCK(&pool->mutex);
    close_fd(&lease->wake_fd);
    if (lease->state == LEASE_REFUSED)
        return refusal_explain(pool, lease->answer.obstacle, err);
    if (fds[1].revents) {
        meter_count(&pool->meter, TALLY_CANCELLED, clock_now_ms());
        return error_set(err, ERROR_CANCELLED, "the caller left while it waited for a worker");
    }
    return 0;
}

static void report_dead(struct lease *lease)
{
    SCOPED_LOCK(&lease->pool->mutex);
    if (lease->state == LEASE_GRANTED)
        driver_tell(lease->pool, (struct pool_event){.type = EVENT_DIED,
                                                     .worker = lease->answer.worker,
                                                     .fence = lease->answer.fence});
}

/* Opens a channel to a worker that another replica built or last used. */
static int dial(struct lease *lease, struct error *err)
{
    struct pool *pool = lease->pool;
    const struct pool_effect *grant = &lease->answer;
    struct link *link = link_new(pool, grant);
    if (!link)
        return error_no_memory(err);
    int fd = controller_dial(pool->controller, grant->name, &grant->address, grant->fence, err);
    if (fd < 0 || link_greet(link, fd, clock_now_ms() + DIAL_GREETING_MS, err) < 0) {
        link_free(link);
        return -1;
    }
    SCOPED_LOCK(&pool->mutex);
    lease->link = link;
    if (lease->revoked)
        return error_set(err, ERROR_GONE, "the lease ended before its worker was reached");
    link->references++;
    link_adopt(link);
    return 0;
}

/* Until it has been entered, there is nothing to give back. */
static struct lease *lease_new(struct pool *pool)
{
    struct lease *lease = malloc(sizeof *lease);
    if (lease)
        *lease = (struct lease){
            .pool = pool, .state = LEASE_REFUSED, .wake_fd = -1, .asked_us = clock_now_us()};
    return lease;
}

static int acquire(struct pool *pool, const struct pool_request *request,
                   const struct template_choice *template, struct lease **out, struct error *err)
{
    for (int waits = 0, unreached = 0; waits < DEAD_AFTER_WAITING_MAX;) {
        cleanup_lease struct lease *lease = lease_new(pool);
        if (!lease)
            return error_no_memory(err);

        lease->template = *template;
        size_t position;
        if (ask(lease, request, &position, err) < 0)
            return -1;
        if (position > 0) {
            if (waits++ == 0 && request->on_queued)
                request->on_queued(request->context, position);
            if (await_turn(lease, request->cancel_fd, err) < 0)
                return -1;
        }
        bool linked = lease->link || dial(lease, err) == 0;
        if (linked && wire_alive(lease_channel(lease))) {
            *out = TAKE(lease);
            return 0;
        }
        report_dead(lease);
        /* The fault may be on our side, and must not cost the pool all its workers. */
        if (!linked && err->kind != ERROR_GONE && ++unreached == 2) {
            err->kind = ERROR_UNAVAILABLE;
            return error_wrap(err, "cannot reach a worker");
        }
    }
    return error_set(err, ERROR_UNAVAILABLE,
                     "workers die as soon as they start; run `berth doctor` to check the host");
}

int pool_acquire(struct pool *pool, const struct pool_request *request, struct lease **out,
                 struct error *err)
{
    const char *name = request->template ? request->template : TEMPLATE_DEFAULT;
    struct template_choice wanted;
    if (templates_choose(pool, name, false, &wanted, err) < 0)
        return -1;
    for (int tries = 0; tries < TEMPLATE_TRIES; tries++) {
        cleanup_lease struct lease *lease = NULL;
        if (acquire(pool, request, &wanted, &lease, err) < 0 && err->kind != ERROR_NOT_FOUND)
            return -1;
        /* Either it has changed while we waited, or somebody has told the machine old news. */
        if ((!lease || lease_revision(lease) != wanted.revision) &&
            templates_choose(pool, name, true, &wanted, err) < 0)
            return -1;
        if (lease && lease_revision(lease) == wanted.revision) {
            *out = TAKE(lease);
            return 0;
        }
    }
    return error_set(err, ERROR_BUSY, "the template %s keeps changing; try again", wanted.name);
}

/* Also ends a ticket that was never granted. Returns a link to free. */
static struct link *end_lease(struct lease *lease, struct pool_event how)
{
    struct pool *pool = lease->pool;
    SCOPED_LOCK(&pool->mutex);
    if (lease->state == LEASE_WAITING) {
        TAILQ_REMOVE(&pool->waiting, lease, entry);
    } else if (lease->state == LEASE_GRANTED) {
        TAILQ_REMOVE(&pool->granted, lease, entry);
        timing_add(&pool->meter.execution, clock_now_us() - lease->granted_us);
    }
    how.lease = lease->id;
    if (lease->state != LEASE_REFUSED) {
        driver_tell(pool, how);
        driver_flush(pool); /* the caller's next call may go to another replica */
    }
    return link_unref(lease->link);
}

static void let_go(struct lease **lease, struct pool_event how)
{
    cleanup_free struct lease *ending = TAKE(*lease);
    if (!ending)
        return;
    link_free(end_lease(ending, how));
    close_fd(&ending->wake_fd);
}

void pool_release(struct lease **lease)
{
    let_go(lease, (struct pool_event){.type = EVENT_RELEASE});
}

void pool_park(struct lease **lease, int64_t memory_bytes)
{
    let_go(lease, (struct pool_event){.type = EVENT_PARK, .bytes = memory_bytes});
}

void pool_entrust(struct lease *lease)
{
    struct pool *pool = lease->pool;
    if (!controller_is_shared(pool->controller))
        return;
    SCOPED_LOCK(&pool->mutex);
    driver_tell(pool,
                (struct pool_event){.type = EVENT_HEARTBEAT, .lease = lease->id, .entrusts = true});
    driver_flush(pool);
}

void pool_leave(struct lease **lease)
{
    bool lasts = *lease && controller_is_shared((*lease)->pool->controller);
    let_go(lease, (struct pool_event){.type = lasts ? EVENT_LEAVE : EVENT_RELEASE});
}

static int claim(struct lease *lease, uint64_t id, struct error *err)
{
    struct pool_event event = {.type = EVENT_TAKE_OVER, .reclaim = id};
    SCOPED_LOCK(&lease->pool->mutex);
    if (enter(lease, &event, err) < 0)
        return -1;
    if (lease->state != LEASE_GRANTED)
        return error_set(err, ERROR_GONE, "the lease has ended, or has been taken over");
    return 0;
}

int pool_take_over(struct pool *pool, uint64_t id, struct lease **out, struct error *err)
{
    if (!controller_is_shared(pool->controller))
        return error_set(err, ERROR_GONE, "the lease has ended with the service that held it");
    cleanup_lease struct lease *lease = lease_new(pool);
    if (!lease)
        return error_no_memory(err);
    if (claim(lease, id, err) == 0 && dial(lease, err) == 0) {
        *out = TAKE(lease);
        return 0;
    }
    if (err->kind == ERROR_GONE || err->kind == ERROR_CONFLICT) {
        err->kind = ERROR_GONE;
        report_dead(lease);
    } else {
        err->kind = ERROR_UNAVAILABLE;
        let_go(&lease, (struct pool_event){.type = EVENT_LEAVE, .reclaim = id});
    }
    return error_wrap(err, "cannot take the worker over");
}

uint64_t lease_id(const struct lease *lease)
{
    return lease->id;
}

const char *lease_template(const struct lease *lease)
{
    return lease->template.name;
}

uint64_t lease_revision(const struct lease *lease)
{
    return templates_revision(lease->answer.template, lease->answer.revision);
}

bool lease_reclaimed(const struct lease *lease)
{
    return lease->answer.reclaimed;
}

struct wire_channel *lease_channel(const struct lease *lease)
{
    return lease->link->channel;
}
