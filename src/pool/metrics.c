/* A report in Prometheus's text format. */
#include <inttypes.h>

#include "base/util.h"
#include "pool/report.h"

#define PREFIX "berth_pool_"

static void describe(struct buf *out, const char *name, const char *type, const char *help)
{
    buf_printf(out, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help, name, type);
}

static void labelled(struct buf *out, const char *name, const char *label, const char *text,
                     int64_t value)
{
    buf_printf(out, PREFIX "%s{%s=\"%s\"} %" PRId64 "\n", name, label, text, value);
}

static void append_plain(const struct report *report, struct buf *out)
{
    const uint64_t *totals = report->meter.totals;
    const struct {
        const char *name, *type, *help;
        int64_t value;
    } metrics[] = {
        {"queued", "gauge", "Callers in the queue.", report->queued},
        {"suggested_ceiling", "gauge", "The ceiling that recent demand calls for.",
         report_sizing(report).ceiling},
        {"policy_version", "gauge", "The version of the policy.", report->policy.version},
        {"requests_total", "counter", "Requests for a lease.", (int64_t)totals[TALLY_ARRIVAL]},
        {"leases_total", "counter", "Leases granted.", (int64_t)totals[TALLY_LEASE]},
        {"cold_starts_total", "counter", "Callers that found room but no worker ready.",
         (int64_t)totals[TALLY_COLD_START]},
        {"cancellations_total", "counter", "Callers that left while they waited.",
         (int64_t)totals[TALLY_CANCELLED]},
        {"creates_total", "counter", "Workers created, not counting resets.",
         (int64_t)totals[TALLY_CREATE]},
        {"create_failures_total", "counter", "Creates that failed or had no clear answer.",
         (int64_t)totals[TALLY_CREATE_FAILED]},
    };
    for (size_t i = 0; i < ARRAY_SIZE(metrics); i++) {
        describe(out, metrics[i].name, metrics[i].type, metrics[i].help);
        buf_printf(out, PREFIX "%s %" PRId64 "\n", metrics[i].name, metrics[i].value);
    }
}

static void append_labelled(const struct report *report, struct buf *out)
{
    const uint64_t *totals = report->meter.totals;
    describe(out, "workers", "gauge", "Workers by state.");
    for (size_t i = 0; i < SHOWN_COUNT; i++)
        labelled(out, "workers", "state", shown_state_names[i], report->workers[i]);

    describe(out, "policy", "gauge", "The fields of the policy.");
    for (size_t i = 0; i < POLICY_FIELD_COUNT; i++)
        labelled(out, "policy", "field", policy_fields[i].name,
                 policy_get(&report->policy, &policy_fields[i]));

    describe(out, "evictions_total", "counter", "Workers deleted, by reason.");
    for (size_t i = EVICTION_NONE + 1; i < EVICTION_COUNT; i++)
        labelled(out, "evictions_total", "reason", eviction_names[i],
                 (int64_t)totals[TALLY_EVICTION + i]);

    describe(out, "refusals_total", "counter", "Callers refused, by reason.");
    for (size_t i = 0; i < OBSTACLE_COUNT; i++)
        labelled(out, "refusals_total", "reason", obstacle_names[i],
                 (int64_t)totals[TALLY_REFUSAL + i]);

    cleanup_buf struct buf seen = {0};
    const struct symptom *symptom = report_diagnose(report, &seen);
    describe(out, "symptom", "gauge", "1 for the symptom that applies, or 0 with the code none.");
    labelled(out, "symptom", "code", symptom ? symptom->code : "none", symptom != NULL);
}

static void append_histogram(const struct timing *timing, const char *name, const char *help,
                             struct buf *out)
{
    describe(out, name, "histogram", help);
    uint64_t within = 0;
    for (size_t i = 0; i < METER_BUCKETS; i++) {
        within += timing->buckets[i];
        buf_printf(out, PREFIX "%s_bucket{le=\"%g\"} %" PRIu64 "\n", name,
                   (double)timing_bounds_us[i] / 1e6, within);
    }
    buf_printf(out, PREFIX "%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name, timing->count);
    buf_printf(out, PREFIX "%s_sum %.6f\n", name, (double)timing->sum_us / 1e6);
    buf_printf(out, PREFIX "%s_count %" PRIu64 "\n", name, timing->count);
}

void report_metrics(const struct report *report, struct buf *out)
{
    const struct meter *meter = &report->meter;
    append_labelled(report, out);
    append_plain(report, out);
    append_histogram(&meter->wait, "wait_seconds", "Time from asking to getting a lease.", out);
    append_histogram(&meter->execution, "execution_seconds", "Time a lease was held.", out);
    append_histogram(&meter->reset, "reset_seconds", "Time to make a used worker clean.", out);
}
