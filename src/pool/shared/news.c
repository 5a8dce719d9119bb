/* Reading from a state what it asks of this replica. It is the same whether we wrote the state,
 * another did, or we wrote it and never heard so. */
#include "base/clock.h"
#include "base/util.h"
#include "pool/shared/parts.h"

/* Something of ours in the state, under a lease's id or a fence. */
struct entry {
    enum {
        BY_FENCE,
        BY_LEASE
    } kind;
    uint64_t key;
    const struct pool_worker *worker; /* NULL for a ticket */
};

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    if (a->kind != b->kind)
        return a->kind < b->kind ? -1 : 1;
    return (a->key > b->key) - (a->key < b->key);
}

static void add(struct buf *index, struct entry entry)
{
    buf_append(index, &entry, sizeof entry);
}

static const struct entry *find(const struct buf *index, struct entry wanted)
{
    return buf_search(index, &wanted, sizeof wanted, compare_entries);
}

static bool build_index(struct courier *courier)
{
    const struct pool_machine *m = &courier->pool->machine;
    struct buf *index = &courier->index;
    if (index->failed)
        buf_free(index);
    buf_truncate(index, 0);
    for (size_t i = 0; i < m->worker_count; i++) {
        const struct pool_worker *worker = &m->workers[i];
        if (worker->replica != courier->id)
            continue;
        add(index, (struct entry){BY_FENCE, worker->fence, worker});
        if (worker->state == WORKER_LEASED)
            add(index, (struct entry){BY_LEASE, worker->lease, worker});
    }
    for (size_t i = 0; i < m->ticket_count; i++) {
        if (m->tickets[i].replica == courier->id)
            add(index, (struct entry){BY_LEASE, m->tickets[i].lease, NULL});
    }
    buf_sort(index, sizeof(struct entry), compare_entries);
    return !index->failed;
}

void news_adopt(struct courier *courier)
{
    struct pool *pool = courier->pool;
    struct shared_state *draft = &courier->draft;
    if (strcmp(pool->machine.prefix, draft->machine.prefix) != 0)
        courier->last_stamp_seen = 0;
    struct pool_machine machine = pool->machine;
    pool->machine = draft->machine;
    draft->machine = machine;
    struct buf refusals = courier->refusals;
    courier->refusals = draft->refusals;
    draft->refusals = refusals;
    courier->notes = draft->notes;
    courier->has_seen = courier->had_state = true;
    courier->discredited = false;

    pool->stepped_ms = clock_now_ms();
    memcpy(pool->image, courier->notes.image, sizeof pool->image);
    if (courier->notes.create_error[0])
        error_format(&pool->create_error, ERROR_UNAVAILABLE, "%s", courier->notes.create_error);
    if (courier->notes.list_error[0])
        error_format(&pool->list_error, ERROR_UNAVAILABLE, "%s", courier->notes.list_error);
}

/* Stamps only rise, so work that is newer than the last state seen has not been started. */
static void start_work(struct courier *courier)
{
    static const enum pool_effect_type work_of[WORKER_STATE_COUNT] = {
        [WORKER_CREATING] = EFFECT_CREATE,
        [WORKER_RESETTING] = EFFECT_RESET,
        [WORKER_RETIRING] = EFFECT_DELETE,
    };
    const struct pool_machine *m = &courier->pool->machine;
    for (size_t i = 0; i < m->worker_count; i++) {
        const struct pool_worker *worker = &m->workers[i];
        if (worker->replica != courier->id || worker->stamp <= courier->last_stamp_seen ||
            !work_of[worker->state])
            continue;
        struct pool_effect work = machine_effect_on(worker, work_of[worker->state]);
        driver_start_effect(courier->pool, &work);
    }
    if (m->inventory_replica == courier->id && m->inventory_asked > courier->last_stamp_seen)
        jobs_start(courier->pool,
                   &(struct pool_effect){.type = EFFECT_LIST, .inventory = m->inventory_asked});
    courier->last_stamp_seen = m->last_stamp;
}

static void drop_stale_links(struct courier *courier)
{
    for (struct link *link = LIST_FIRST(&courier->pool->links), *next; link; link = next) {
        next = LIST_NEXT(link, entry);
        if (!find(&courier->index, (struct entry){BY_FENCE, link->fence, NULL}))
            jobs_drop_link(courier->pool, link);
    }
}

static void refuse(struct pool *pool, uint64_t lease, enum obstacle obstacle)
{
    leases_settle(
        pool, &(struct pool_effect){.type = EFFECT_REFUSE, .lease = lease, .obstacle = obstacle});
}

static void settle_leases(struct courier *courier)
{
    struct pool *pool = courier->pool;
    for (size_t i = 0; i < BUF_COUNT(&courier->refusals, struct refusal); i++) {
        const struct refusal *refusal = &BUF_ITEMS(&courier->refusals, struct refusal)[i];
        if (refusal->replica == courier->id)
            refuse(pool, refusal->lease, refusal->obstacle);
    }
    for (struct lease *lease = TAILQ_FIRST(&pool->granted); lease;
         lease = TAILQ_NEXT(lease, entry)) {
        if (!lease->revoked && !find(&courier->index, (struct entry){BY_LEASE, lease->id, NULL}))
            leases_revoke(pool, lease->id);
    }
    for (struct lease *lease = TAILQ_FIRST(&pool->waiting), *next; lease; lease = next) {
        next = TAILQ_NEXT(lease, entry);
        const struct entry *ours = find(&courier->index, (struct entry){BY_LEASE, lease->id, NULL});
        if (ours && ours->worker) {
            struct pool_effect grant = machine_effect_on(ours->worker, EFFECT_GRANT);
            leases_settle(pool, &grant);
        } else if (!ours && lease->entered) {
            refuse(pool, lease->id, OBSTACLE_NO_COORDINATION);
        }
    }
}

void news_act(struct courier *courier)
{
    bool doubted = courier->notes.witness_count > 0 ||
                   strcmp(courier->notes.server, courier->swap.server) != 0;
    if (doubted || !build_index(courier))
        return;
    drop_stale_links(courier);
    start_work(courier);
    settle_leases(courier);
}

void news_of_outage(struct courier *courier)
{
    struct pool *pool = courier->pool;
    for (struct lease *lease = TAILQ_FIRST(&pool->waiting), *next; lease; lease = next) {
        next = TAILQ_NEXT(lease, entry);
        if (!lease->entered)
            continue;
        courier_post(courier, &(struct pool_event){.type = EVENT_RELEASE, .lease = lease->id});
        refuse(pool, lease->id, OBSTACLE_NO_COORDINATION);
    }
}
