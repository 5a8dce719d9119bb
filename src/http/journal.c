/* Request ids, and the lines for requests and audits. A line has the route's pattern and never the
 * target, whose query may hold a signature; and a failure's code and never its message, which may
 * quote the body. */
#include "http/journal.h"

#include <netdb.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/util.h"
#include "http/call.h"

#define PERIOD_MS 10000
#define LINES_IN_A_PERIOD 100
#define OWN_ID_DIGITS 20
#define HEX "0123456789abcdefABCDEF"
#define ID_CHARACTERS HEX "ghijklmnopqrstuvwxyzGHIJKLMNOPQRSTUVWXYZ._:-"

/* What monitors, replicas and the admin page ask for again and again. */
static const char *const probes[] = {"/healthz", "/readyz",  "/health",
                                     "/metrics", "/v1/pool", "/v1/admin/overview"};

static bool consists_of(const char *text, const char *characters, size_t max)
{
    size_t length = text ? strspn(text, characters) : 0;
    return length && length <= max && !text[length];
}

void journal_begin(struct http_call *call)
{
    struct error ignored;
    const char *given = http_header(call, REQUEST_ID_HEADER);
    if (consists_of(given, ID_CHARACTERS, REQUEST_ID_SIZE - 1))
        memcpy(call->id, given, strlen(given) + 1);
    else
        random_hex(call->id, OWN_ID_DIGITS + 1, &ignored);
    call->began_us = clock_now_us();
    log_set_request(call->id);
}

void http_audit(struct http_call *call, json_t *details)
{
    if (call->details)
        json_object_update_new(call->details, details);
    else
        call->details = details;
}

/* With the mutex held. */
static void end_period(struct journal *journal)
{
    json_int_t over[JOURNAL_KIND_COUNT];
    bool any = false;
    for (size_t i = 0; i < JOURNAL_KIND_COUNT; i++) {
        over[i] = MAX(journal->lines[i] - LINES_IN_A_PERIOD, 0);
        journal->lines[i] = 0;
        any |= over[i] > 0;
    }
    if (any)
        log_event(over[JOURNAL_ANONYMOUS_AUDIT] ? LEVEL_AUDIT : LEVEL_INFO, "suppressed",
                  json_pack("{s:I, s:I, s:I}", "anonymous", over[JOURNAL_ANONYMOUS], "refused",
                            over[JOURNAL_REFUSED], "anonymous_audit",
                            over[JOURNAL_ANONYMOUS_AUDIT]));
}

static void turn_period(struct journal *journal)
{
    int64_t now = clock_now_ms();
    SCOPED_LOCK(&journal->mutex);
    if (now < journal->period_end_ms)
        return;
    end_period(journal);
    journal->period_end_ms = now + PERIOD_MS;
}

void journal_close(struct journal *journal)
{
    SCOPED_LOCK(&journal->mutex);
    end_period(journal);
}

static bool allows(struct journal *journal, enum journal_kind kind)
{
    SCOPED_LOCK(&journal->mutex);
    return ++journal->lines[kind] <= LINES_IN_A_PERIOD;
}

static json_t *origin_of(const struct http_call *call)
{
    const struct sockaddr *address =
        MHD_get_connection_info(call->connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
    int family = address ? address->sa_family : AF_UNIX;
    char host[NI_MAXHOST];
    if (family == AF_INET || family == AF_INET6) {
        socklen_t size =
            family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
        return getnameinfo(address, size, host, sizeof host, NULL, 0, NI_NUMERICHOST) == 0
                   ? json_string(host)
                   : NULL;
    }
    struct ucred peer;
    if (getsockopt(call->client_fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return NULL;
    return json_sprintf("uid:%u", (unsigned)peer.uid);
}

static json_t *identity_field(const struct http_call *call, const char *name)
{
    return log_text(json_string_value(json_object_get(call->identity, name)));
}

/* Adds what both kinds of line have. */
static json_t *describe(const struct http_call *call, json_t *fields)
{
    bool has_key = json_object_get(call->identity, "account") != NULL;
    const char *claimed = http_header(call, "X-Forwarded-For");
    json_object_update_new(
        fields,
        json_pack("{s:o, s:s*, s:i, s:s*, s:o*, s:o*, s:o*, s:o*, s:o*, s:s*, s:s*}", "method",
                  log_text(call->method), "route", call->route ? call->route->path : NULL, "status",
                  (int)call->status, "error", call->failure_code, "key",
                  has_key ? identity_field(call, "name") : NULL, "account",
                  identity_field(call, "account"), "member",
                  has_key ? log_text(http_header(call, "Berth-Member")) : NULL, "sandbox",
                  has_key ? NULL : identity_field(call, "id"), "from", origin_of(call),
                  "forwarded_for", consists_of(claimed, HEX ".:, ", 200) ? claimed : NULL,
                  "replica", forward_peer_name(call->forward)));
    return fields;
}

static bool is_anonymous(const struct http_call *call)
{
    return !call->identity || call->anonymous;
}

static const char *outcome_of(const struct http_call *call)
{
    /* A peer that has not answered may have done it. */
    if (!call->status || (call->forward && call->failure_code))
        return "unknown";
    return call->status >= 500 ? "failed" : call->status >= 400 ? "refused" : "ok";
}

static json_t *param_of(const struct http_call *call, const char *name)
{
    return log_text(json_string_value(json_object_get(call->params, name)));
}

static void audit(struct journal *journal, struct http_call *call)
{
    const char *action = call->route && call->config->name_action && !call->audited
                             ? call->config->name_action(call, call->route)
                             : NULL;
    if (!action && !call->audited)
        action = json_string_value(json_object_get(call->details, "action"));
    call->audited = true;
    if (!action || (is_anonymous(call) && !allows(journal, JOURNAL_ANONYMOUS_AUDIT)))
        return;
    const char *target = *http_param(call, "id") ? "id" : "name";
    json_t *fields =
        json_pack("{s:s, s:o*, s:o*, s:o*}", "action", action, "owner", param_of(call, "owner"),
                  "target", param_of(call, target), "path", param_of(call, "path"));
    json_object_update(fields, call->details);
    json_object_set_new(fields, "outcome", json_string(outcome_of(call)));
    log_event(LEVEL_AUDIT, "audit", describe(call, fields));
}

void journal_reply(struct journal *journal, struct http_call *call)
{
    /* A reply that is passed on may have one. */
    if (call->response && !MHD_get_response_header(call->response, REQUEST_ID_HEADER))
        http_reply_header(call, REQUEST_ID_HEADER, call->id);
    /* A handler that streams is still at work. */
    if (!call->streaming)
        audit(journal, call);
}

static enum log_level level_of(const struct http_call *call)
{
    for (size_t i = 0; call->route && call->status < 400 && i < ARRAY_SIZE(probes); i++)
        if (strcmp(call->route->path, probes[i]) == 0)
            return LEVEL_DEBUG;
    return call->status < 400 && call->config->quiet ? LEVEL_DEBUG : LEVEL_INFO;
}

static bool is_logged(struct journal *journal, const struct http_call *call)
{
    if (!log_keeps(level_of(call)))
        return false;
    if (is_anonymous(call))
        return allows(journal, JOURNAL_ANONYMOUS);
    return call->status < 400 || allows(journal, JOURNAL_REFUSED);
}

void journal_end(struct journal *journal, struct http_call *call, bool whole)
{
    if (!call->method)
        return;
    log_set_request(call->id);
    audit(journal, call);
    if (is_logged(journal, call)) {
        json_t *fields = describe(call, json_object());
        json_object_set_new(fields, "duration_ms",
                            json_real((double)(clock_now_us() - call->began_us) / 1000));
        if (!whole)
            json_object_set_new(fields, "cut", json_true());
        log_event(level_of(call), "request", fields);
    }
    log_set_request("");
    turn_period(journal);
}
