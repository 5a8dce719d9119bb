/* A rental as the control plane shows it. */
#include <string.h>

#include "base/util.h"
#include "server/e2b/control/control.h"

/* The lowest at which the SDKs use every feature. */
#define DAEMON_VERSION "0.6.4"

static bool is_address(const char *host, size_t length)
{
    return *host == '[' || strspn(host, "0123456789.") == length;
}

/* Never absent, or the SDK would build host names under E2B's own domain. */
static json_t *domain_for(const struct e2b *e2b, const struct http_call *call)
{
    if (*e2b->settings->e2b_domain)
        return json_ctext(e2b->settings->e2b_domain);
    const char *host = http_header(call, "Host");
    if (!host)
        host = "";
    size_t length =
        *host == '[' ? strcspn(host, "]") + (strchr(host, ']') != NULL) : strcspn(host, ":");
    if (!is_address(host, length))
        return json_ctext(starts_with(host, "api.") ? host + 4 : host);
    /* An address has no names below it, but those below localhost lead to loopback. */
    if (starts_with(host, "127.") || starts_with(host, "[::1]"))
        return json_sprintf("localhost%.6s", host + length);
    return json_string("sandbox-e2b-domain-is-not-set.invalid");
}

static json_t *term(const struct rental_record *rental, const char *name)
{
    return json_object_get(rental->terms, name);
}

static json_t *identify(const struct rental_record *rental)
{
    return json_pack("{s:s, s:O, s:O, s:s, s:s}", "sandboxID", rental->id, "templateID",
                     term(rental, "template"), "alias", term(rental, "template"), "clientID",
                     "berth", "envdVersion", DAEMON_VERSION);
}

/* Takes both. */
static json_t *merged(json_t *view, json_t *more)
{
    if (json_object_update_new(view, more) == 0)
        return view;
    json_decref(view);
    return NULL;
}

json_t *view_access(const struct e2b *e2b, const struct http_call *call,
                    const struct rental_record *rental)
{
    return merged(identify(rental), json_pack("{s:o, s:O, s:O}", "domain", domain_for(e2b, call),
                                              "envdAccessToken", term(rental, "access_token"),
                                              "trafficAccessToken", term(rental, "traffic_token")));
}

static json_int_t cpu_count(const struct settings *settings)
{
    return (settings->worker_millicpus + 999) / 1000;
}

json_t *view_listed(const struct e2b *e2b, const struct rental_record *rental)
{
    const struct settings *settings = e2b->settings;
    return merged(
        identify(rental),
        json_pack("{s:o, s:o, s:I, s:I, s:I, s:s, s:O}", "startedAt", e2b_time(rental->started_at),
                  "endAt", e2b_time(rental->end_at), "cpuCount", cpu_count(settings), "memoryMB",
                  (json_int_t)in_mib(settings->worker_memory_bytes), "diskSizeMB",
                  (json_int_t)in_mib(settings->worker_disk_bytes), "state",
                  rental->paused ? "paused" : "running", "metadata", term(rental, "metadata")));
}

json_t *view_detail(const struct e2b *e2b, const struct http_call *call,
                    const struct rental_record *rental)
{
    json_t *network = merged(json_copy(term(rental, "network")),
                             json_pack("{s:O, s:O*}", "allowPublicTraffic", term(rental, "public"),
                                       "maskRequestHost", term(rental, "mask_host")));
    return merged(view_listed(e2b, rental),
                  json_pack("{s:o, s:O, s:O, s:o, s:{s:s, s:O}}", "domain", domain_for(e2b, call),
                            "envdAccessToken", term(rental, "access_token"), "allowInternetAccess",
                            term(rental, "internet"), "network", network, "lifecycle", "onTimeout",
                            json_is_true(term(rental, "auto_pause")) ? "pause" : "kill",
                            "autoResume", term(rental, "auto_resume")));
}

/* A sandbox's files are in memory, which is what memCache shows. */
json_t *view_sample(const struct e2b *e2b, const struct usage_sample *sample)
{
    const struct settings *settings = e2b->settings;
    double percent = (double)sample->busy_millicpus / 10 / (double)cpu_count(settings);
    return json_pack("{s:o, s:I, s:I, s:f, s:I, s:I, s:I, s:I, s:I}", "timestamp",
                     e2b_time(sample->at), "timestampUnix", (json_int_t)sample->at / 1000,
                     "cpuCount", cpu_count(settings), "cpuUsedPct", MIN(percent, 100.0), "memUsed",
                     (json_int_t)sample->memory_bytes, "memTotal",
                     (json_int_t)settings->worker_memory_bytes, "memCache",
                     (json_int_t)sample->disk_bytes, "diskUsed", (json_int_t)sample->disk_bytes,
                     "diskTotal", (json_int_t)settings->worker_disk_bytes);
}
