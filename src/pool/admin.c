/* Watching and tuning a running pool. */
#include "pool/admin.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/util.h"
#include "pool/driver.h"
#include "pool/report.h"

static struct pool_policy current_policy(struct pool *pool)
{
    SCOPED_LOCK(&pool->mutex);
    return pool->machine.policy;
}

int pool_get_policy(struct pool *pool, json_t **out, struct error *err)
{
    struct pool_policy policy = current_policy(pool);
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
    driver_tell(pool, *event);
}

int pool_edit_policy(struct pool *pool, const json_t *edit, json_t **out, struct error *err)
{
    SCOPED_LOCK(&pool->edit_mutex);
    struct pool_policy current = current_policy(pool);
    struct pool_policy next;
    if (policy_edit(&current, edit, &next, err) < 0)
        return -1;

    /* Saving is the last thing that can fail, so the file and the pool cannot disagree. */
    cleanup_json json_t *reply = policy_to_json(&next);
    if (!reply)
        return error_no_memory(err);
    struct pool_event event = {.type = EVENT_POLICY, .policy = &next};
    if (reserve(pool, &event, err) < 0 || policy_save(pool->records, &next, err) < 0)
        return -1;
    publish(pool, &event);

    log_info("the pool's policy is now at version %" PRId64, next.version);
    *out = TAKE(reply);
    return 0;
}

static struct report *take_report(struct pool *pool)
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
    cleanup_free struct report *report = take_report(pool);
    *out = report ? report_to_json(report) : NULL;
    return *out ? 0 : error_no_memory(err);
}

int pool_metrics(struct pool *pool, struct buf *out, struct error *err)
{
    cleanup_free struct report *report = take_report(pool);
    if (!report)
        return error_no_memory(err);
    report_metrics(report, out);
    return buf_check(out, err);
}

int pool_check_ready(struct pool *pool, struct error *err)
{
    SCOPED_LOCK(&pool->mutex);
    if (pool->machine.draining)
        return refusal_explain(pool, OBSTACLE_DRAINING, err);
    if (pool->machine.inventory == INVENTORY_FAILED)
        return refusal_explain(pool, OBSTACLE_NO_INVENTORY, err);
    if (pool->machine.templates[0].broken)
        return refusal_explain(pool, OBSTACLE_CREATES_FAILING, err);
    return 0;
}
