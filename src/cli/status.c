/* berth status */
#include "base/util.h"
#include "cli/command.h"
#include "cli/connection.h"
#include "cli/output.h"

static long long count(const json_t *object, const char *name)
{
    return json_get_integer(object, name);
}

static void show_workers(const json_t *status, struct buf *out)
{
    static const char *const states[] = {"idle",      "leased",   "parked",
                                         "resetting", "creating", "retiring"};
    const json_t *policy = json_object_get(status, "policy");
    buf_printf(out, "Workers    %lld of at most %lld:", count(status, "allocated"),
               count(policy, "pool_max_allocated"));
    for (size_t i = 0; i < ARRAY_SIZE(states); i++)
        buf_printf(out, "%s %lld %s", i ? "," : "", count(status, states[i]), states[i]);
    buf_printf(out, "\nQueue      %lld of at most %lld\n", count(status, "queued"),
               count(policy, "acquire_queue_max"));
}

static void show_timing(const char *label, const json_t *timing, struct buf *out)
{
    static const char *const percentiles[] = {"p50", "p95", "p99"};
    buf_printf(out, "%-11s", label);
    for (size_t i = 0; count(timing, "count") && i < ARRAY_SIZE(percentiles); i++) {
        double seconds = json_number_value(json_object_get(timing, percentiles[i]));
        buf_printf(out, "%s %.3g %s, ", percentiles[i], seconds < 1 ? seconds * 1000 : seconds,
                   seconds < 1 ? "ms" : "s");
    }
    buf_printf(out, "%lld in all\n", count(timing, "count"));
}

static void show_totals(const char *label, json_t *totals, struct buf *out)
{
    const char *separator = "";
    const char *reason;
    json_t *total;
    buf_printf(out, "%-11s", label);
    json_object_foreach (totals, reason, total) {
        if (json_integer_value(total)) {
            buf_printf(out, "%s%lld %s", separator, json_integer_value(total), reason);
            separator = ", ";
        }
    }
    buf_puts(out, *separator ? "\n" : "none\n");
}

static void show_advice(const json_t *status, struct buf *out)
{
    const json_t *sizing = json_object_get(status, "sizing");
    buf_printf(out,
               "Sizing     a ceiling of %lld: %lld for a peak of %lld calls a second, and %lld of "
               "headroom\n",
               count(sizing, "suggested_ceiling"), count(sizing, "demand"),
               count(sizing, "peak_arrivals_per_second"), count(sizing, "headroom"));
    const json_t *symptom = json_object_get(status, "symptom");
    if (json_is_object(symptom))
        buf_printf(out, "\nSymptom    %s\nRemedy     %s\n", json_get_text(symptom, "message"),
                   json_get_text(symptom, "remedy"));
}

static int run(const struct invocation *call, struct error *err)
{
    cleanup_connection struct connection connection = {0};
    cleanup_json json_t *status = NULL;
    if (connection_open(&connection, &call->settings, NEED_RUNNING_SERVICE, err) < 0 ||
        connection_call(&connection, "GET", "/v1/pool", NULL, &status, err) < 0)
        return -1;

    if (option_value(call, "json"))
        return output_json(status, err);
    cleanup_buf struct buf text = {0};
    buf_printf(&text, "Service    %s, policy version %lld\n", connection_name(&connection),
               count(json_object_get(status, "policy"), "version"));
    show_workers(status, &text);
    show_timing("Wait", json_object_get(status, "wait_seconds"), &text);
    show_timing("Execution", json_object_get(status, "execution_seconds"), &text);
    show_timing("Reset", json_object_get(status, "reset_seconds"), &text);
    show_totals("Evictions", json_object_get(status, "evictions"), &text);
    show_totals("Refusals", json_object_get(status, "refusals"), &text);
    show_advice(status, &text);
    return command_print(&text, err);
}

const struct command status_command = {
    .name = "status",
    .summary = "Show the pool: workers, queue, timings and sizing advice",
    .options = (const struct cli_option[]){JSON_OPTION, {0}},
    .run = run,
};
