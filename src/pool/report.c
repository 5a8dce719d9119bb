/* Taking a report, and its form in JSON. */
#include "pool/report.h"

#include "base/util.h"

const char *const shown_state_names[SHOWN_COUNT] = {
    [SHOWN_IDLE] = "idle",           [SHOWN_LEASED] = "leased",     [SHOWN_PARKED] = "parked",
    [SHOWN_RESETTING] = "resetting", [SHOWN_CREATING] = "creating", [SHOWN_RETIRING] = "retiring",
};

const char *const eviction_names[EVICTION_COUNT] = {
    [EVICTION_RESET_FAILED] = "reset_failed",
    [EVICTION_RESET_UNPROVEN] = "reset_unproven",
    [EVICTION_DIED] = "died",
    [EVICTION_LEASE_EXPIRED] = "lease_expired",
    [EVICTION_CREATE_UNCONFIRMED] = "create_unconfirmed",
    [EVICTION_STRAY] = "stray",
    [EVICTION_OLD_REVISION] = "old_revision",
    [EVICTION_OTHER_TEMPLATE] = "other_template",
    [EVICTION_OVER_CEILING] = "over_ceiling",
    [EVICTION_SURPLUS] = "surplus",
    [EVICTION_DRAINING] = "draining",
};

const char *const obstacle_names[OBSTACLE_COUNT] = {
    [OBSTACLE_STARTING] = "starting",
    [OBSTACLE_CEILING] = "ceiling",
    [OBSTACLE_MEMBER_CAP] = "member_cap",
    [OBSTACLE_HOLD_LIMIT] = "hold_limit",
    [OBSTACLE_QUEUE_FULL] = "queue_full",
    [OBSTACLE_CREATES_FAILING] = "creates_failing",
    [OBSTACLE_NO_INVENTORY] = "no_inventory",
    [OBSTACLE_DRAINING] = "draining",
    [OBSTACLE_NO_COORDINATION] = "no_coordination",
};

static const enum shown_state shown_as[WORKER_STATE_COUNT] = {
    [WORKER_CREATING] = SHOWN_CREATING,   [WORKER_UNCONFIRMED] = SHOWN_CREATING,
    [WORKER_IDLE] = SHOWN_IDLE,           [WORKER_LEASED] = SHOWN_LEASED,
    [WORKER_PARKED] = SHOWN_PARKED,       [WORKER_USED] = SHOWN_RESETTING,
    [WORKER_RESETTING] = SHOWN_RESETTING, [WORKER_RETIRING] = SHOWN_RETIRING,
};

static void find_busiest_member(struct report *report, const struct pool_machine *m)
{
    size_t busiest = POOL_NO_MEMBER;
    for (size_t i = 0; i < m->member_count; i++) {
        if (m->members[i].leases > report->busiest_member_leases) {
            report->busiest_member_leases = m->members[i].leases;
            busiest = i;
        }
    }
    for (size_t i = 0; i < m->ticket_count; i++) {
        if (m->tickets[i].member != busiest && m->tickets[i].obstacle == OBSTACLE_CEILING)
            report->others_wait = true;
    }
}

void report_take(struct report *report, const struct pool_machine *m, const struct meter *meter,
                 int64_t now_ms)
{
    *report = (struct report){
        .now_ms = now_ms,
        .policy = m->policy,
        .allocated = (int64_t)m->worker_count,
        .queued = (int64_t)machine_queued(m),
        .inventory_failed = m->inventory == INVENTORY_FAILED,
        .meter = *meter,
    };
    for (size_t i = 0; i < m->worker_count; i++) {
        report->workers[shown_as[m->workers[i].state]]++;
        report->undeletable += m->workers[i].delete_failed;
    }
    for (size_t i = 0; i < m->template_count; i++)
        report->creates_failing |= m->templates[i].failures > 0;
    find_busiest_member(report, m);
}

static json_t *timing_to_json(const struct timing *timing)
{
    struct percentiles at = timing_percentiles(timing);
    return json_pack("{sIsfsfsf}", "count", (json_int_t)timing->count, "p50",
                     (double)at.p50_us / 1e6, "p95", (double)at.p95_us / 1e6, "p99",
                     (double)at.p99_us / 1e6);
}

static json_t *totals_to_json(const uint64_t *totals, const char *const names[], size_t count)
{
    cleanup_json json_t *object = json_object();
    for (size_t i = 0; i < count; i++) {
        if (names[i] &&
            json_object_set_new(object, names[i], json_integer((json_int_t)totals[i])) < 0)
            return NULL;
    }
    return TAKE(object);
}

static json_t *sizing_to_json(const struct report *report)
{
    struct sizing sizing = report_sizing(report);
    return json_pack("{sIsIsIsI}", "peak_arrivals_per_second", (json_int_t)sizing.peak_arrivals,
                     "demand", (json_int_t)sizing.demand, "headroom", (json_int_t)sizing.headroom,
                     "suggested_ceiling", (json_int_t)sizing.ceiling);
}

static json_t *symptom_to_json(const struct report *report)
{
    cleanup_buf struct buf seen = {0};
    const struct symptom *symptom = report_diagnose(report, &seen);
    if (!symptom)
        return json_null();
    if (seen.failed)
        return NULL;
    return json_pack("{sssoss}", "code", symptom->code, "message",
                     json_text(buf_text(&seen), seen.length), "remedy", symptom->remedy);
}

json_t *report_to_json(const struct report *report)
{
    const struct meter *meter = &report->meter;
    cleanup_json json_t *status = json_object();
    int failed = json_object_set_new(status, "allocated", json_integer(report->allocated));
    for (size_t i = 0; i < SHOWN_COUNT; i++)
        failed |=
            json_object_set_new(status, shown_state_names[i], json_integer(report->workers[i]));

    const struct {
        const char *name;
        json_t *value;
    } fields[] = {
        {"queued", json_integer(report->queued)},
        {"policy", policy_to_json(&report->policy)},
        {"wait_seconds", timing_to_json(&meter->wait)},
        {"execution_seconds", timing_to_json(&meter->execution)},
        {"reset_seconds", timing_to_json(&meter->reset)},
        {"evictions",
         totals_to_json(meter->totals + TALLY_EVICTION, eviction_names, EVICTION_COUNT)},
        {"refusals", totals_to_json(meter->totals + TALLY_REFUSAL, obstacle_names, OBSTACLE_COUNT)},
        {"sizing", sizing_to_json(report)},
        {"symptom", symptom_to_json(report)},
    };
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        failed |= json_object_set_new(status, fields[i].name, fields[i].value);
    return failed ? NULL : TAKE(status);
}
