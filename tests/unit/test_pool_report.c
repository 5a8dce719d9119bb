/* The pool's statistics, and the sizing and diagnosis drawn from them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/util.h"
#include "pool/report.h"

static void count(struct report *report, size_t tally, int times)
{
    while (times-- > 0)
        meter_count(&report->meter, tally, report->now_ms);
}

static const char *diagnosis(const struct report *report)
{
    cleanup_buf struct buf seen = {0};
    const struct symptom *symptom = report_diagnose(report, &seen);
    assert_int_equal(symptom != NULL, seen.length > 0);
    return symptom ? symptom->code : "none";
}

static void percentiles_are_of_the_latest_samples(void **state)
{
    struct report *report = *state;
    struct timing *timing = &report->meter.wait;
    assert_int_equal(timing_percentiles(timing).p99_us, 0);
    for (int64_t us = 100; us > 0; us--)
        timing_add(timing, us);
    assert_int_equal(timing_percentiles(timing).p50_us, 50);
    assert_int_equal(timing_percentiles(timing).p95_us, 95);
    assert_int_equal(timing_percentiles_since(timing, 90).p50_us, 5);
    assert_int_equal(timing_percentiles_since(timing, 100).p50_us, 0);
    for (size_t i = 0; i < METER_SAMPLES; i++)
        timing_add(timing, 7);
    assert_int_equal(timing_percentiles(timing).p99_us, 7);
    timing_add(timing, 3);
    assert_int_equal(timing_percentiles_since(timing, timing->count - 1).p99_us, 3);
}

static void the_suggested_ceiling_is_peak_arrivals_times_p95_plus_headroom(void **state)
{
    struct report *report = *state;
    assert_int_equal(report_sizing(report).ceiling, 3);
    count(report, TALLY_ARRIVAL, 10);
    report->now_ms += 1000;
    count(report, TALLY_ARRIVAL, 4);
    timing_add(&report->meter.execution, 2000000);
    timing_add(&report->meter.reset, 150000);

    struct sizing sizing = report_sizing(report);
    assert_int_equal(sizing.peak_arrivals, 10);
    assert_int_equal(sizing.demand, 20);
    assert_int_equal(sizing.headroom, 1 + 2 + 5);
    assert_int_equal(sizing.ceiling, 28);
}

static void the_gravest_symptom_is_the_one_shown(void **state)
{
    struct report *report = *state;
    assert_string_equal(diagnosis(report), "none");
    count(report, TALLY_EVICTION + EVICTION_STRAY, 1);
    assert_string_equal(diagnosis(report), "strays_deleted");
    count(report, TALLY_COLD_START, 3);
    assert_string_equal(diagnosis(report), "cold_starts");
    count(report, TALLY_REFUSAL + OBSTACLE_QUEUE_FULL, 1);
    assert_string_equal(diagnosis(report), "queue_overflows");
    count(report, TALLY_REFUSAL + OBSTACLE_MEMBER_CAP, 1);
    assert_string_equal(diagnosis(report), "member_capped");
    count(report, TALLY_REFUSAL + OBSTACLE_CEILING, 1);
    assert_string_equal(diagnosis(report), "ceiling_too_low");
    report->busiest_member_leases = 3;
    assert_string_equal(diagnosis(report), "ceiling_too_low");
    report->others_wait = true;
    assert_string_equal(diagnosis(report), "member_dominates");
    count(report, TALLY_EVICTION + EVICTION_RESET_FAILED, 3);
    assert_string_equal(diagnosis(report), "resets_failing");
    report->undeletable = 1;
    assert_string_equal(diagnosis(report), "deletes_failing");
    report->creates_failing = true;
    assert_string_equal(diagnosis(report), "creates_failing");
    report->inventory_failed = true;
    assert_string_equal(diagnosis(report), "controller_unreachable");
}

static void a_few_cold_starts_among_many_calls_are_no_symptom(void **state)
{
    struct report *report = *state;
    count(report, TALLY_ARRIVAL, 100);
    count(report, TALLY_COLD_START, 9);
    assert_string_equal(diagnosis(report), "none");
}

static void a_symptom_fades_with_the_window_but_the_total_stays(void **state)
{
    struct report *report = *state;
    count(report, TALLY_REFUSAL + OBSTACLE_CEILING, 2);
    report->now_ms += (int64_t)METER_WINDOW_SECONDS * 1000;
    assert_string_equal(diagnosis(report), "none");
    count(report, TALLY_ARRIVAL, 1);
    assert_string_equal(diagnosis(report), "none");

    cleanup_json json_t *status = report_to_json(report);
    int refused = 0;
    assert_int_equal(json_unpack(status, "{s{si}sn}", "refusals", "ceiling", &refused, "symptom"),
                     0);
    assert_int_equal(refused, 2);
}

static void a_cause_that_is_not_utf8_still_reaches_the_status(void **state)
{
    struct report *report = *state;
    report->creates_failing = true;
    error_format(&report->create_error, ERROR_INTERNAL, "no \xff space");
    cleanup_json json_t *status = report_to_json(report);
    const char *message = "";
    assert_int_equal(json_unpack(status, "{s{ss}}", "symptom", "message", &message), 0);
    assert_non_null(strstr(message, " space"));
}

static void histograms_are_cumulative_and_keep_what_exceeds_every_bound(void **state)
{
    struct report *report = *state;
    timing_add(&report->meter.wait, 100);
    timing_add(&report->meter.wait, 2000);
    timing_add(&report->meter.wait, 400000000);
    cleanup_buf struct buf text = {0};
    report_metrics(report, &text);
    static const char *const lines[] = {
        "\nberth_pool_wait_seconds_bucket{le=\"0.0001\"} 1\n",
        "\nberth_pool_wait_seconds_bucket{le=\"300\"} 2\n",
        "\nberth_pool_wait_seconds_bucket{le=\"+Inf\"} 3\n",
        "\nberth_pool_wait_seconds_sum 400.002100\n",
    };
    for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
        assert_non_null(strstr(buf_text(&text), lines[i]));
    assert_null(strstr(buf_text(&text), "(null)"));
}

static int set_up(void **state)
{
    struct report *report = *state = calloc(1, sizeof *report);
    if (!report)
        return -1;
    report->now_ms = 1000000;
    report->policy =
        (struct pool_policy){.warm_pool_min = 3, .pool_max_allocated = 4, .pool_target_idle = 1};
    return 0;
}

static int tear_down(void **state)
{
    free(*state);
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(percentiles_are_of_the_latest_samples),
        TEST(the_suggested_ceiling_is_peak_arrivals_times_p95_plus_headroom),
        TEST(the_gravest_symptom_is_the_one_shown),
        TEST(a_few_cold_starts_among_many_calls_are_no_symptom),
        TEST(a_symptom_fades_with_the_window_but_the_total_stays),
        TEST(a_cause_that_is_not_utf8_still_reaches_the_status),
        TEST(histograms_are_cumulative_and_keep_what_exceeds_every_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
