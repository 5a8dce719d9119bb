/* What all outlets share: the operator's list, the counters and the log. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/list.h"
#include "base/log.h"
#include "base/util.h"
#include "egress/state.h"

#define LOGGED_PER_MINUTE 120
/* So that one sandbox cannot hide the refusals of the others. */
#define LOGGED_PER_SANDBOX_MINUTE 10

bool egress_is_on(const struct settings *settings)
{
    size_t length;
    return settings->allow_internet || list_next(&(const char *){settings->allow}, &length);
}

int egress_open(const struct settings *settings, struct egress **out, struct error *err)
{
    struct egress *egress = calloc(1, sizeof *egress);
    if (!egress)
        return error_no_memory(err);
    egress->settings = settings;
    if (policy_read_operator(settings, &egress->rules, err) < 0) {
        egress_close(egress);
        return -1;
    }
    *out = egress;
    return 0;
}

void egress_close(struct egress *egress)
{
    if (egress)
        buf_free(&egress->rules);
    free(egress);
}

int egress_check_terms(const struct settings *settings, const json_t *terms, struct error *err)
{
    cleanup_buf struct buf rules = {0};
    return policy_read_operator(settings, &rules, err) < 0 ? -1
                                                           : policy_check_terms(&rules, terms, err);
}

json_t *egress_terms_only(json_t *allow)
{
    return json_pack("{s:O, s:[s], s:s}", "allow", allow, "deny", "*", "option", "allow");
}

/* Returns how many lines this minute has had before. */
static int64_t spend(struct log_budget *budget, int64_t minute)
{
    if (atomic_exchange(&budget->minute, minute) != minute)
        budget->lines = 0;
    return budget->lines++;
}

void outlet_report(struct outlet *outlet, enum outcome outcome, const struct error *why)
{
    struct egress *egress = outlet->egress;
    egress->outcomes[outcome]++;
    int64_t minute = clock_now_ms() / 60000;
    int64_t own = spend(&outlet->log, minute);
    int64_t all = own < LOGGED_PER_SANDBOX_MINUTE ? spend(&egress->log, minute) : LOGGED_PER_MINUTE;
    bool is_last = own == LOGGED_PER_SANDBOX_MINUTE - 1 || all == LOGGED_PER_MINUTE - 1;
    if (all < LOGGED_PER_MINUTE)
        log_warn("egress from the sandbox %s: %s%s", outlet->sandbox_id, why->message,
                 is_last ? "; more in this minute are only counted" : "");
}

static void describe(struct buf *out, const char *name, const char *type, const char *help)
{
    buf_printf(out, "# HELP berth_egress_%s %s\n# TYPE berth_egress_%s %s\n", name, help, name,
               type);
}

void egress_metrics(struct egress *egress, struct buf *out)
{
    static const char *const names[OUTCOME_COUNT] = {"allowed", "refused", "malformed", "limited",
                                                     "unreachable"};
    if (!egress->rules.length)
        return;
    describe(out, "connections", "gauge", "Open connections from sandboxes to the proxy.");
    buf_printf(out, "berth_egress_connections %" PRId64 "\n", atomic_load(&egress->open));
    describe(out, "requests_total", "counter", "Requests to the proxy, by what became of them.");
    for (size_t i = 0; i < OUTCOME_COUNT; i++)
        buf_printf(out, "berth_egress_requests_total{outcome=\"%s\"} %" PRId64 "\n", names[i],
                   atomic_load(&egress->outcomes[i]));
    describe(out, "bytes_total", "counter", "Bytes of outbound connections that have ended.");
    buf_printf(out,
               "berth_egress_bytes_total{direction=\"sent\"} %" PRId64 "\n"
               "berth_egress_bytes_total{direction=\"received\"} %" PRId64 "\n",
               atomic_load(&egress->bytes_sent), atomic_load(&egress->bytes_received));
}
