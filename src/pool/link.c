/* The channels that this process has to workers. */
#include "base/util.h"
#include "pool/driver.h"
#include "wire/channel.h"

struct link *link_new(struct pool *pool, const struct pool_effect *effect)
{
    struct link *link = malloc(sizeof *link);
    if (link)
        *link = (struct link){
            .pool = pool, .worker = effect->worker, .fence = effect->fence, .references = 1};
    return link;
}

static void on_lost(void *context)
{
    struct link *link = context;
    struct pool *pool = link->pool;
    SCOPED_LOCK(&pool->mutex);
    link->lost = true;
    /* With its fence, a link that another build or replica has replaced speaks for nobody. */
    if (link->current)
        driver_tell(pool, (struct pool_event){
                              .type = EVENT_DIED, .worker = link->worker, .fence = link->fence});
}

int link_greet(struct link *link, int fd, int64_t deadline_ms, struct error *err)
{
    return wire_connect(fd, deadline_ms, on_lost, link, &link->channel, err);
}

struct link *link_find(struct pool *pool, uint64_t worker)
{
    struct link *link = LIST_FIRST(&pool->links);
    while (link && link->worker != worker)
        link = LIST_NEXT(link, entry);
    return link;
}

void link_adopt(struct link *link)
{
    LIST_INSERT_HEAD(&link->pool->links, link, entry);
    link->current = true;
}

struct link *link_withdraw(struct link *link)
{
    if (link) {
        LIST_REMOVE(link, entry);
        link->current = false;
    }
    return link;
}

struct link *link_unref(struct link *link)
{
    return link && --link->references == 0 ? link : NULL;
}

void link_free(struct link *link)
{
    if (link)
        wire_close(link->channel);
    free(link);
}
