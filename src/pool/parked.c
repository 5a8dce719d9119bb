/* Leases known only by their ids: those that have parked, and those of other replicas. */
#include "base/util.h"
#include "pool/driver.h"

static bool is_in(struct pool *pool, uint64_t lease, enum worker_state state)
{
    const struct pool_machine *m = &pool->machine;
    SCOPED_LOCK(&pool->mutex);
    struct error ignored;
    driver_refresh(pool, &ignored);
    for (size_t i = 0; i < m->worker_count; i++)
        if (m->workers[i].state == state && m->workers[i].lease == lease)
            return true;
    return false;
}

bool pool_is_leased(struct pool *pool, uint64_t lease)
{
    return lease && is_in(pool, lease, WORKER_LEASED);
}

bool pool_is_parked(struct pool *pool, uint64_t lease)
{
    return lease && is_in(pool, lease, WORKER_PARKED);
}

static void end(struct pool *pool, uint64_t lease, enum pool_event_type how)
{
    if (!lease)
        return;
    SCOPED_LOCK(&pool->mutex);
    driver_tell(pool, (struct pool_event){.type = how, .lease = lease});
    driver_flush(pool);
}

void pool_revoke(struct pool *pool, uint64_t lease)
{
    end(pool, lease, EVENT_REVOKE);
}

void pool_unpark(struct pool *pool, uint64_t lease)
{
    end(pool, lease, EVENT_UNPARK);
}
