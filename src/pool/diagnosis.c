/* Reading a report: how large the pool should be, and what is wrong with it. */
#include <inttypes.h>

#include "base/util.h"
#include "pool/report.h"

/* Fewer than this many, or than one in ten, is chance and not a symptom. */
#define PATTERN_MIN 3
#define PATTERN_ONE_IN 10

#define LATELY "in the last %d minutes"
#define WINDOW_MINUTES (METER_WINDOW_SECONDS / 60)

static int64_t divide_up(int64_t value, int64_t by)
{
    return (value + by - 1) / by;
}

static int64_t workers_occupied(int64_t arrivals_per_second, const struct timing *timing)
{
    return divide_up(arrivals_per_second * timing_percentiles(timing).p95_us, 1000000);
}

/* The headroom is the clean reserve, the workers that are in reset at that rate, and a quarter of
 * the demand for failures and bursts. */
struct sizing report_sizing(const struct report *report)
{
    const struct meter *meter = &report->meter;
    struct sizing sizing = {.peak_arrivals = meter_peak(meter, TALLY_ARRIVAL, report->now_ms)};
    sizing.demand = workers_occupied(sizing.peak_arrivals, &meter->execution);
    sizing.headroom = report->policy.pool_target_idle +
                      workers_occupied(sizing.peak_arrivals, &meter->reset) +
                      divide_up(sizing.demand, 4);
    sizing.ceiling = MAX(sizing.demand + sizing.headroom, MAX(report->policy.warm_pool_min, 1));
    return sizing;
}

static int64_t recent(const struct report *report, size_t tally)
{
    return meter_recent(&report->meter, tally, report->now_ms);
}

static bool is_pattern(const struct report *report, int64_t count)
{
    return count >= PATTERN_MIN && count * PATTERN_ONE_IN >= recent(report, TALLY_ARRIVAL);
}

static void quote_cause(const struct error *cause, struct buf *seen)
{
    if (cause->message[0])
        buf_printf(seen, ": %s", cause->message);
}

static bool controller_unreachable(const struct report *report, struct buf *seen)
{
    if (!report->inventory_failed)
        return false;
    buf_puts(seen, "every new call is refused, because the controller cannot list its workers");
    quote_cause(&report->list_error, seen);
    return true;
}

static bool creates_failing(const struct report *report, struct buf *seen)
{
    if (!report->creates_failing)
        return false;
    buf_puts(seen, "new workers do not start");
    quote_cause(&report->create_error, seen);
    return true;
}

static bool deletes_failing(const struct report *report, struct buf *seen)
{
    if (report->undeletable == 0)
        return false;
    buf_printf(seen, "workers that cannot be deleted take up %" PRId64 " of the pool's places",
               report->undeletable);
    return true;
}

static bool resets_failing(const struct report *report, struct buf *seen)
{
    int64_t evicted = recent(report, TALLY_EVICTION + EVICTION_RESET_FAILED) +
                      recent(report, TALLY_EVICTION + EVICTION_RESET_UNPROVEN);
    if (!is_pattern(report, evicted))
        return false;
    buf_printf(seen, "%" PRId64 " workers were evicted " LATELY " for want of a clean reset",
               evicted, WINDOW_MINUTES);
    quote_cause(&report->reset_error, seen);
    return true;
}

static bool member_dominates(const struct report *report, struct buf *seen)
{
    int64_t leases = report->busiest_member_leases;
    if (!report->others_wait || leases < 2 || leases * 2 <= report->policy.pool_max_allocated)
        return false;
    buf_printf(seen, "one member holds %" PRId64 " of the %" PRId64 " workers while others wait",
               leases, report->policy.pool_max_allocated);
    return true;
}

static bool refused_for(const struct report *report, enum obstacle obstacle, const char *why,
                        struct buf *seen)
{
    int64_t refused = recent(report, TALLY_REFUSAL + obstacle);
    if (refused == 0)
        return false;
    buf_printf(seen, "%" PRId64 " %s refused " LATELY " because %s", refused,
               refused == 1 ? "call was" : "calls were", WINDOW_MINUTES, why);
    return true;
}

static bool ceiling_too_low(const struct report *report, struct buf *seen)
{
    return refused_for(report, OBSTACLE_CEILING, "every worker stayed busy", seen);
}

static bool member_capped(const struct report *report, struct buf *seen)
{
    return refused_for(report, OBSTACLE_MEMBER_CAP, "a member was at its cap", seen);
}

static bool queue_overflows(const struct report *report, struct buf *seen)
{
    return refused_for(report, OBSTACLE_QUEUE_FULL, "the queue was full", seen);
}

static bool cold_starts(const struct report *report, struct buf *seen)
{
    int64_t cold = recent(report, TALLY_COLD_START);
    if (!is_pattern(report, cold))
        return refused_for(report, OBSTACLE_STARTING, "no worker was ready in time", seen);
    buf_printf(seen, "%" PRId64 " of %" PRId64 " calls " LATELY " found no warm worker", cold,
               recent(report, TALLY_ARRIVAL), WINDOW_MINUTES);
    return true;
}

static bool strays_deleted(const struct report *report, struct buf *seen)
{
    int64_t strays = recent(report, TALLY_EVICTION + EVICTION_STRAY);
    if (strays == 0)
        return false;
    buf_printf(seen, "the controller had workers that the pool did not know (%" PRId64 ")", strays);
    return true;
}

/* Gravest first. */
static const struct symptom symptoms[] = {
    {"controller_unreachable",
     "see the service's log for what happened to the controller, and restart the service",
     controller_unreachable},
    {"creates_failing", "mend that cause; `berth doctor` checks the host", creates_failing},
    {"deletes_failing", "see the service's log for the cause; the pool keeps trying",
     deletes_failing},
    {"resets_failing", "mend that cause; until then each failure costs a new worker",
     resets_failing},
    {"member_dominates", "lower SANDBOX_MAX_CONCURRENT_PER_MEMBER", member_dominates},
    {"ceiling_too_low", "raise SANDBOX_POOL_MAX_ALLOCATED; a longer wait only delays the refusal",
     ceiling_too_low},
    {"member_capped", "send fewer calls at once, or raise SANDBOX_MAX_CONCURRENT_PER_MEMBER",
     member_capped},
    {"queue_overflows",
     "raise SANDBOX_POOL_MAX_ALLOCATED, or SANDBOX_ACQUIRE_QUEUE_MAX if the bursts are short",
     queue_overflows},
    {"cold_starts", "raise SANDBOX_WARM_POOL_MIN or SANDBOX_POOL_TARGET_IDLE", cold_starts},
    {"strays_deleted", "none is needed: they are deleted, and the pool builds new ones",
     strays_deleted},
};

const struct symptom *report_diagnose(const struct report *report, struct buf *seen)
{
    for (size_t i = 0; i < ARRAY_SIZE(symptoms); i++) {
        if (symptoms[i].applies(report, seen))
            return &symptoms[i];
    }
    return NULL;
}
