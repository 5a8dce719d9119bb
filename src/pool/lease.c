/* A caller's side of the pool: asking, waiting, and the release boundary. */
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/util.h"
#include "pool/driver.h"
#include "wire/channel.h"

/* Dead idle workers run out. Workers that die between their greeting and our waking may not. */
#define DEAD_AFTER_WAITING_MAX 3

enum lease_state {
    LEASE_WAITING,
    LEASE_GRANTED,
    LEASE_REFUSED,
};

struct lease {
    struct pool *pool;
    uint64_t id;
    enum lease_state state;
    enum obstacle obstacle; /* when refused */
    struct link *link;      /* when granted */
    bool reclaimed;
    int wake_fd; /* while its caller waits, or else -1 */
    int64_t asked_us;
    int64_t granted_us;
    TAILQ_ENTRY(lease) entry; /* in pool->waiting or pool->granted */
};

static struct lease *find_lease(struct lease_list *list, uint64_t id)
{
    struct lease *lease = TAILQ_FIRST(list);
    while (lease && lease->id != id)
        lease = TAILQ_NEXT(lease, entry);
    return lease;
}

void leases_settle(struct pool *pool, const struct pool_effect *effect)
{
    /* A ticket can run out in the very step that gives it up. */
    struct lease *lease = find_lease(&pool->waiting, effect->lease);
    if (!lease)
        return;
    TAILQ_REMOVE(&pool->waiting, lease, entry);

    if (effect->type == EFFECT_GRANT) {
        lease->state = LEASE_GRANTED;
        lease->link = link_find(pool, effect->worker);
        lease->link->references++;
        lease->reclaimed = effect->reclaimed;
        lease->granted_us = clock_now_us();
        TAILQ_INSERT_TAIL(&pool->granted, lease, entry);
        meter_count(&pool->meter, TALLY_LEASE, pool->machine.clock);
        timing_add(&pool->meter.wait, lease->granted_us - lease->asked_us);
    } else {
        lease->state = LEASE_REFUSED;
        lease->obstacle = effect->obstacle;
        meter_count(&pool->meter, TALLY_REFUSAL + effect->obstacle, pool->machine.clock);
    }
    if (lease->wake_fd >= 0)
        eventfd_write(lease->wake_fd, 1);
}

void leases_revoke(struct pool *pool, uint64_t id)
{
    log_warn("a lease had no heartbeat for SANDBOX_LEASE_TTL_SECONDS; deleting its worker");
    struct lease *lease = find_lease(&pool->granted, id);
    if (lease)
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
    for (struct lease *lease = TAILQ_FIRST(&pool->granted); lease; lease = TAILQ_NEXT(lease, entry))
        wire_abort(lease->link->channel);
}

/* Sets *position to the ticket's place in the queue, or to 0 if it was granted at once. */
static int ask(struct lease *lease, const struct pool_request *request, size_t *position,
               struct error *err)
{
    struct pool *pool = lease->pool;
    const struct pool_machine *m = &pool->machine;
    SCOPED_LOCK(&pool->mutex);
    lease->id = ++pool->last_lease;
    TAILQ_INSERT_TAIL(&pool->waiting, lease, entry);
    struct pool_event event = {.type = EVENT_ACQUIRE,
                               .lease = lease->id,
                               .member = request->member,
                               .held = request->held,
                               .reclaim = request->reclaim};
    if (driver_step(pool, &event, err) < 0)
        return -1;
    meter_count(&pool->meter, TALLY_ARRIVAL, m->clock);

    *position = 0;
    if (lease->state == LEASE_GRANTED)
        return 0;
    if (lease->state == LEASE_REFUSED)
        return refusal_explain(pool, lease->obstacle, err);

    *position = m->ticket_count;
    if (m->tickets[m->ticket_count - 1].obstacle == OBSTACLE_STARTING)
        meter_count(&pool->meter, TALLY_COLD_START, m->clock);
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
        return refusal_explain(pool, lease->obstacle, err);
    if (fds[1].revents) {
        meter_count(&pool->meter, TALLY_CANCELLED, clock_now_ms());
        return error_set(err, ERROR_CANCELLED, "the caller left while it waited for a worker");
    }
    return 0;
}

static void report_dead(struct lease *lease)
{
    SCOPED_LOCK(&lease->pool->mutex);
    driver_tell(lease->pool,
                (struct pool_event){.type = EVENT_DIED, .worker = lease->link->worker});
}

int pool_acquire(struct pool *pool, const struct pool_request *request, struct lease **out,
                 struct error *err)
{
    for (int waits = 0; waits < DEAD_AFTER_WAITING_MAX;) {
        cleanup_lease struct lease *lease = malloc(sizeof *lease);
        if (!lease)
            return error_no_memory(err);
        *lease = (struct lease){.pool = pool, .wake_fd = -1, .asked_us = clock_now_us()};

        size_t position;
        if (ask(lease, request, &position, err) < 0)
            return -1;
        if (position > 0) {
            if (waits++ == 0 && request->on_queued)
                request->on_queued(request->context, position);
            if (await_turn(lease, request->cancel_fd, err) < 0)
                return -1;
        }
        if (wire_alive(lease_channel(lease))) {
            *out = TAKE(lease);
            return 0;
        }
        report_dead(lease);
    }
    return error_set(err, ERROR_UNAVAILABLE,
                     "workers die as soon as they start; run `berth doctor` to check the host");
}

/* Also ends a ticket that was never granted. Returns a link to free. */
static struct link *end_lease(struct lease *lease, enum pool_event_type how, int64_t memory_bytes)
{
    struct pool *pool = lease->pool;
    SCOPED_LOCK(&pool->mutex);
    if (lease->state == LEASE_WAITING) {
        TAILQ_REMOVE(&pool->waiting, lease, entry);
    } else if (lease->state == LEASE_GRANTED) {
        TAILQ_REMOVE(&pool->granted, lease, entry);
        timing_add(&pool->meter.execution, clock_now_us() - lease->granted_us);
        lease->link->parked_bytes = memory_bytes;
    }
    if (lease->state != LEASE_REFUSED)
        driver_tell(pool, (struct pool_event){.type = how, .lease = lease->id});
    if (how == EVENT_PARK)
        parked_keep_to_budget(pool);
    return link_unref(lease->link);
}

static void let_go(struct lease **lease, enum pool_event_type how, int64_t memory_bytes)
{
    cleanup_free struct lease *ending = TAKE(*lease);
    if (!ending)
        return;
    link_free(end_lease(ending, how, memory_bytes));
    close_fd(&ending->wake_fd);
}

void pool_release(struct lease **lease)
{
    let_go(lease, EVENT_RELEASE, 0);
}

void pool_park(struct lease **lease, int64_t memory_bytes)
{
    let_go(lease, EVENT_PARK, memory_bytes);
}

uint64_t lease_id(const struct lease *lease)
{
    return lease->id;
}

bool lease_reclaimed(const struct lease *lease)
{
    return lease->reclaimed;
}

struct wire_channel *lease_channel(const struct lease *lease)
{
    return lease->link->channel;
}

int pool_take_over(struct pool *pool, uint64_t id, struct lease **out, struct error *err)
{
    (void)pool, (void)id, (void)out;
    return error_set(err, ERROR_GONE, "the lease has ended with the service that held it");
}

void pool_leave(struct lease **lease)
{
    pool_release(lease);
}
