/* Watching and tuning a running pool. */
#include "pool/admin.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/util.h"
#include "pool/driver.h"
#include "pool/report.h"

static int current_policy(struct pool *pool, struct pool_policy *policy, struct error *err)
{
    SCOPED_LOCK(&pool->mutex);
    int result = driver_refresh(pool, err);
    *policy = pool->machine.policy;
    return result;
}

int pool_get_policy(struct pool *pool, json_t **out, struct error *err)
{
    struct pool_policy policy;
    if (current_policy(pool, &policy, err) < 0)
        return -1;
    *out = policy_to_json(&policy);
    return *out ? 0 : error_no_memory(err);
}

static int reserve(struct pool *pool, const struct pool_event *event, struct error *err)
{
    SCOPED_LOCK(&pool->mutex);
    return machine_reserve(&pool->machine, event, err);
}

static void publish(struct pool *pool, const struct pool_event *event)
{
    SCOPED_LOCK(&pool->mutex);
    struct error err;
    if (driver_step(pool, event, &err) < 0)
        log_warn("the policy is saved, and takes effect when it can be published: %s", err.message);
}

int pool_edit_policy(struct pool *pool, const json_t *edit, json_t **old, json_t **out,
                     struct error *err)
{
    SCOPED_LOCK(&pool->edit_mutex);
    struct pool_policy current, next;
    /* Between replicas, the records decide which edit came first. */
    bool contested = pool->courier && pool->records;
    cleanup_buf struct buf saved = {0};
    if (current_policy(pool, &current, err) < 0 ||
        (contested && policy_read(pool->records, pool->settings, &current, &saved, err) < 0) ||
        policy_edit(&current, edit, &next, err) < 0)
        return -1;

    /* Saving is the last thing that can fail, so the records and the pool cannot disagree. */
    cleanup_json json_t *reply = policy_to_json(&next);
    if (!reply)
        return error_no_memory(err);
    struct pool_event event = {.type = EVENT_POLICY, .policy = &next};
    if (reserve(pool, &event, err) < 0 ||
        policy_save(pool->records, &next, contested ? &saved : NULL, err) < 0)
        return -1;
    publish(pool, &event);

    log_info("the pool's policy is now at version %" PRId64, next.version);
    if (old)
        *old = policy_to_json(&current);
    *out = TAKE(reply);
    return 0;
}

struct report *pool_take_report(struct pool *pool)
{
    struct report *report = malloc(sizeof *report);
    if (!report)
        return NULL;
    SCOPED_LOCK(&pool->mutex);
    report_take(report, &pool->machine, &pool->meter, clock_now_ms());
    report->create_error = pool->create_error;
    report->reset_error = pool->reset_error;
    report->list_error = pool->list_error;
    return report;
}

int pool_status(struct pool *pool, json_t **out, struct error *err)
{
    struct pool_policy policy;
    if (current_policy(pool, &policy, err) < 0)
        return -1;
    cleanup_free struct report *report = pool_take_report(pool);
    *out = report ? report_to_json(report) : NULL;
    return *out ? 0 : error_no_memory(err);
}

int pool_metrics(struct pool *pool, struct buf *out, struct error *err)
{
    cleanup_free struct report *report = pool_take_report(pool);
    if (!report)
        return error_no_memory(err);
    report_metrics(report, out);
    return buf_check(out, err);
}

int pool_check_ready(struct pool *pool, struct error *err)
{
    SCOPED_LOCK(&pool->mutex);
    if (pool->draining)
        return refusal_explain(pool, OBSTACLE_DRAINING, err);
    if (driver_check(pool, err) < 0)
        return -1;
    if (pool->machine.inventory == INVENTORY_AWAITED)
        return error_set(err, ERROR_UNAVAILABLE, "the pool is starting; try again soon");
    if (pool->machine.inventory == INVENTORY_FAILED)
        return refusal_explain(pool, OBSTACLE_NO_INVENTORY, err);
    /* All replicas would leave the load balancer together, and no caller could read the cause. */
    if (pool->machine.templates[pool->machine.default_template].broken &&
        !controller_is_shared(pool->controller))
        return refusal_explain(pool, OBSTACLE_CREATES_FAILING, err);
    return 0;
}
