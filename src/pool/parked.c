/* Parked workers: finding one, giving one up, and their budget of memory. */
#include "base/util.h"
#include "pool/driver.h"

void parked_keep_to_budget(struct pool *pool)
{
    const struct pool_machine *m = &pool->machine;
    for (;;) {
        const struct pool_worker *oldest = NULL;
        int64_t total = 0;
        for (size_t i = 0; i < m->worker_count; i++) {
            const struct pool_worker *worker = &m->workers[i];
            if (worker->state != WORKER_PARKED)
                continue;
            total += link_find(pool, worker->id)->parked_bytes;
            if (!oldest || worker->stamp < oldest->stamp)
                oldest = worker;
        }
        if (!oldest || total <= pool->parked_budget)
            return;
        driver_tell(pool, (struct pool_event){.type = EVENT_UNPARK, .lease = oldest->lease});
    }
}

bool pool_is_parked(struct pool *pool, uint64_t lease)
{
    const struct pool_machine *m = &pool->machine;
    SCOPED_LOCK(&pool->mutex);
    for (size_t i = 0; i < m->worker_count; i++)
        if (m->workers[i].state == WORKER_PARKED && m->workers[i].lease == lease)
            return true;
    return false;
}

void pool_unpark(struct pool *pool, uint64_t lease)
{
    SCOPED_LOCK(&pool->mutex);
    driver_tell(pool, (struct pool_event){.type = EVENT_UNPARK, .lease = lease});
}
