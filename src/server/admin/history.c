/* Sampling the pool into a ring. */
#include "server/admin/history.h"

#include "base/clock.h"
#include "base/periodic.h"
#include "base/util.h"
#include "pool/admin.h"
#include "pool/report.h"

/* Running totals, of which a sample holds the growth. */
struct totals {
    uint64_t arrivals, refusals, waits, executions;
};

struct sample {
    int64_t at;
    int64_t workers[SHOWN_COUNT];
    int64_t queued;
    struct totals added;
    struct percentiles wait, execution;
};

struct history {
    struct pool *pool;
    struct periodic sampler;
    struct totals totals; /* at the latest sample; the thread's alone */

    pthread_mutex_t mutex;
    size_t taken;
    struct sample ring[HISTORY_SAMPLES];
};

static struct totals totals_of(const struct meter *meter)
{
    struct totals totals = {.arrivals = meter->totals[TALLY_ARRIVAL],
                            .waits = meter->wait.count,
                            .executions = meter->execution.count};
    for (size_t i = 0; i < OBSTACLE_COUNT; i++)
        totals.refusals += meter->totals[TALLY_REFUSAL + i];
    return totals;
}

static void take_sample(struct history *history)
{
    cleanup_free struct report *report = pool_take_report(history->pool);
    if (!report)
        return;
    struct totals before = history->totals;
    struct totals now = history->totals = totals_of(&report->meter);
    struct sample sample = {
        .at = clock_wall_ms(),
        .queued = report->queued,
        .added = {now.arrivals - before.arrivals, now.refusals - before.refusals,
                  now.waits - before.waits, now.executions - before.executions},
        .wait = timing_percentiles_since(&report->meter.wait, before.waits),
        .execution = timing_percentiles_since(&report->meter.execution, before.executions)};
    for (size_t i = 0; i < SHOWN_COUNT; i++)
        sample.workers[i] = report->workers[i];
    SCOPED_LOCK(&history->mutex);
    history->ring[history->taken++ % HISTORY_SAMPLES] = sample;
}

static void *sampler_main(void *argument)
{
    struct history *history = argument;
    do
        take_sample(history);
    while (periodic_wait(&history->sampler, HISTORY_STEP_MS));
    return NULL;
}

int history_start(struct pool *pool, struct history **out, struct error *err)
{
    cleanup_free struct history *history = calloc(1, sizeof *history);
    if (!history)
        return error_no_memory(err);
    history->pool = pool;
    pthread_mutex_init(&history->mutex, NULL);
    if (periodic_start(&history->sampler, sampler_main, history, err) < 0)
        return -1;
    *out = TAKE(history);
    return 0;
}

void history_stop(struct history *history)
{
    if (!history)
        return;
    periodic_stop(&history->sampler);
    pthread_mutex_destroy(&history->mutex);
    free(history);
}

static json_t *percentiles_to_json(uint64_t count, struct percentiles at)
{
    return count ? json_pack("{s:f, s:f}", "p50", (double)at.p50_us / 1e6, "p95",
                             (double)at.p95_us / 1e6)
                 : json_null();
}

static json_t *sample_to_json(const struct sample *sample)
{
    cleanup_json json_t *object =
        json_pack("{s:I, s:I, s:I, s:I, s:o, s:o}", "at", (json_int_t)sample->at, "queued",
                  (json_int_t)sample->queued, "arrivals", (json_int_t)sample->added.arrivals,
                  "refusals", (json_int_t)sample->added.refusals, "wait_seconds",
                  percentiles_to_json(sample->added.waits, sample->wait), "execution_seconds",
                  percentiles_to_json(sample->added.executions, sample->execution));
    for (size_t i = 0; i < SHOWN_COUNT; i++)
        if (json_object_set_new(object, shown_state_names[i], json_integer(sample->workers[i])) < 0)
            return NULL;
    return TAKE(object);
}

json_t *history_to_json(struct history *history)
{
    cleanup_json json_t *samples = json_array();
    if (!history)
        return TAKE(samples);
    SCOPED_LOCK(&history->mutex);
    for (size_t i = history->taken - MIN(history->taken, HISTORY_SAMPLES); i < history->taken; i++)
        if (json_array_append_new(samples, sample_to_json(&history->ring[i % HISTORY_SAMPLES])) < 0)
            return NULL;
    return TAKE(samples);
}
