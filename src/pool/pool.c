/* The pool's life: opening, stepping the machine, its timer, and closing. */
#include "pool/pool.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/settings.h"
#include "base/thread.h"
#include "base/util.h"
#include "pool/crew.h"
#include "pool/driver.h"
#include "pool/shared/courier.h"

void driver_start_effect(struct pool *pool, const struct pool_effect *effect)
{
    switch (effect->type) {
    case EFFECT_GRANT:
    case EFFECT_REFUSE:
        leases_settle(pool, effect);
        break;
    case EFFECT_REVOKE:
        leases_revoke(pool, effect->lease);
        break;
    case EFFECT_DELETE:
        if (effect->eviction != EVICTION_NONE)
            meter_count(&pool->meter, TALLY_EVICTION + effect->eviction, pool->stepped_ms);
        jobs_start(pool, effect);
        break;
    case EFFECT_CREATE:
    case EFFECT_RESET:
    case EFFECT_LIST:
        jobs_start(pool, effect);
        break;
    }
}

int driver_step(struct pool *pool, const struct pool_event *event, struct error *err)
{
    if (pool->courier)
        return courier_ask(pool->courier, event, err);
    struct pool_machine *m = &pool->machine;
    pool->stepped_ms = clock_now_ms();
    int result = machine_step(m, event, pool->stepped_ms, err);
    for (size_t i = 0; i < m->effect_count; i++)
        driver_start_effect(pool, &m->effects[i]);
    if (m->wake_at < pool->timer_due) {
        pool->timer_due = m->wake_at;
        pthread_cond_signal(&pool->timer_wake);
    }
    return result;
}

bool driver_tell(struct pool *pool, struct pool_event event)
{
    if (pool->courier) {
        courier_post(pool->courier, &event);
        return true;
    }
    struct error impossible;
    return driver_step(pool, &event, &impossible) > 0;
}

void driver_flush(struct pool *pool)
{
    if (pool->courier)
        courier_flush(pool->courier);
}

int driver_refresh(struct pool *pool, struct error *err)
{
    return pool->courier ? courier_refresh(pool->courier, err) : 0;
}

int driver_check(struct pool *pool, struct error *err)
{
    return pool->courier ? courier_check(pool->courier, err) : 0;
}

static void *run_timer(void *argument)
{
    struct pool *pool = argument;
    SCOPED_LOCK(&pool->mutex);
    int64_t heartbeat_due = 0;
    while (!pool->closing) {
        if (clock_now_ms() >= heartbeat_due) {
            heartbeat_due = clock_now_ms() + pool->heartbeat_ms;
            leases_heartbeat(pool);
        }
        driver_tell(pool, (struct pool_event){.type = EVENT_TICK});
        pool->timer_due = MIN(pool->machine.wake_at, heartbeat_due);
        clock_cond_wait(&pool->timer_wake, &pool->mutex, pool->timer_due);
    }
    return NULL;
}

/* Until the first inventory nothing is created, and a caller that may not wait would be refused. */
static int await_inventory(struct pool *pool, struct error *err)
{
    SCOPED_LOCK(&pool->mutex);
    while (pool->machine.inventory == INVENTORY_AWAITED)
        pthread_cond_wait(&pool->answered, &pool->mutex);
    if (pool->machine.inventory == INVENTORY_FAILED)
        return refusal_explain(pool, OBSTACLE_NO_INVENTORY, err);
    return 0;
}

static int check_settings(const struct pool *pool, bool shared, struct error *err)
{
    const struct settings *settings = pool->settings;
    if (!shared && strcmp(settings->lease_backend, "memory") != 0)
        return error_set(err, ERROR_INVALID,
                         "SANDBOX_LEASE_BACKEND is \"%s\"; it must be memory or redis",
                         settings->lease_backend);
    if (!shared && controller_is_shared(pool->controller))
        return error_set(err, ERROR_INVALID,
                         "SANDBOX_CONTROLLER_URL needs SANDBOX_LEASE_BACKEND=redis and "
                         "SANDBOX_REDIS_URL: pools in memory would delete one another's workers");
    if (strlen(settings->worker_image) >= WORKER_IMAGE_SIZE)
        return error_set(err, ERROR_INVALID, "SANDBOX_WORKER_IMAGE may have at most %d bytes",
                         WORKER_IMAGE_SIZE - 1);
    if (settings->lease_heartbeat_seconds >= settings->lease_ttl_seconds)
        return error_set(err, ERROR_INVALID,
                         "SANDBOX_LEASE_HEARTBEAT_SECONDS (%" PRId64 ") must be less than "
                         "SANDBOX_LEASE_TTL_SECONDS (%" PRId64 "), or leases expire while in use",
                         settings->lease_heartbeat_seconds, settings->lease_ttl_seconds);
    return 0;
}

static int start(struct pool *pool, const struct settings *settings, struct error *err)
{
    bool shared = strcmp(settings->lease_backend, "redis") == 0;
    struct pool_policy policy;
    char prefix[] = "w-0123456789ab";
    /* A replica may start while the records are out of reach. */
    if (check_settings(pool, shared, err) < 0 ||
        policy_load(shared ? NULL : pool->records, settings, &policy, err) < 0 ||
        random_hex(prefix + 2, sizeof prefix - 2, err) < 0 ||
        machine_init(&pool->machine, &policy, pool->terms.lease_ttl_ms, prefix, clock_now_ms(),
                     err) < 0 ||
        crew_open(&pool->crew, err) < 0)
        return -1;
    /* Records keep the ids of leases, and outlive us. */
    pool->last_lease = strtoull(prefix + 2, NULL, 16) << 14;
    snprintf(pool->image, sizeof pool->image, "%s", settings->worker_image);
    if (shared)
        return courier_start(pool, err);

    pool->machine.terms.parked_budget = pool->terms.parked_budget;
    if (thread_start(&pool->timer, run_timer, pool, err) < 0)
        return -1;
    pool->timer_started = true;
    return await_inventory(pool, err);
}

int pool_open(struct controller *controller, const struct settings *settings,
              struct records *records, struct pool **out, struct error *err)
{
    struct pool *pool = calloc(1, sizeof *pool);
    if (!pool)
        return error_no_memory(err);
    pool->controller = controller;
    pool->records = records;
    pool->heartbeat_ms = settings->lease_heartbeat_seconds * 1000;
    pool->settings = settings;
    pool->terms.lease_ttl_ms = settings->lease_ttl_seconds * 1000;
    pool->terms.replica_ttl_ms = settings->replica_ttl_seconds * 1000;
    pool->terms.parked_budget = settings->parked_memory_bytes
                                    ? settings->parked_memory_bytes
                                    : sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 4;
    pthread_mutex_init(&pool->edit_mutex, NULL);
    pthread_mutex_init(&pool->mutex, NULL);
    clock_cond_init(&pool->timer_wake);
    clock_cond_init(&pool->answered);
    LIST_INIT(&pool->links);
    LIST_INIT(&pool->greetings);
    TAILQ_INIT(&pool->waiting);
    TAILQ_INIT(&pool->granted);

    if (start(pool, settings, err) < 0) {
        pool_close(pool);
        return -1;
    }
    *out = pool;
    return 0;
}

static bool is_warm(const struct pool_machine *m)
{
    size_t built = machine_count(m, WORKER_IDLE) + machine_count(m, WORKER_LEASED) +
                   machine_count(m, WORKER_PARKED) + machine_count(m, WORKER_RESETTING);
    return (int64_t)built >= m->policy.warm_pool_min;
}

int pool_await_warm(struct pool *pool, int64_t deadline_ms, struct error *err)
{
    SCOPED_LOCK(&pool->mutex);
    while (!is_warm(&pool->machine)) {
        /* What is shared may be down or slow now. Readiness says when it is not. */
        if (controller_is_shared(pool->controller) || driver_check(pool, err) < 0)
            return 0;
        if (pool->draining)
            return refusal_explain(pool, OBSTACLE_DRAINING, err);
        if (pool->meter.totals[TALLY_CREATE_FAILED] > 0)
            return refusal_explain(pool, OBSTACLE_CREATES_FAILING, err);
        if (!clock_cond_wait(&pool->answered, &pool->mutex, deadline_ms))
            return error_set(err, ERROR_TIMEOUT,
                             "the first workers were not ready in time; lower "
                             "SANDBOX_WARM_POOL_MIN, or check the host's load");
    }
    return 0;
}

void pool_drain(struct pool *pool)
{
    SCOPED_LOCK(&pool->mutex);
    pool->draining = true;
    driver_tell(pool, (struct pool_event){.type = EVENT_DRAIN});
    pthread_cond_broadcast(&pool->answered);
}

static void stop_threads(struct pool *pool)
{
    pthread_mutex_lock(&pool->mutex);
    pool->closing = true;
    jobs_interrupt(pool);
    pthread_cond_signal(&pool->timer_wake);
    pthread_cond_broadcast(&pool->answered);
    pthread_mutex_unlock(&pool->mutex);

    if (pool->timer_started)
        pthread_join(pool->timer, NULL);
    crew_close(pool->crew);
    courier_stop(pool->courier);
}

void pool_close(struct pool *pool)
{
    if (!pool)
        return;
    stop_threads(pool);
    for (struct link *link = LIST_FIRST(&pool->links), *next; link; link = next) {
        next = LIST_NEXT(link, entry);
        link_free(link);
    }
    courier_free(pool->courier);
    machine_free(&pool->machine);
    pthread_cond_destroy(&pool->timer_wake);
    pthread_cond_destroy(&pool->answered);
    pthread_mutex_destroy(&pool->mutex);
    pthread_mutex_destroy(&pool->edit_mutex);
    free(pool);
}
