/* MCP's handshakes and requests, whatever carries them. */
#include <string.h>

#include "base/clock.h"
#include "base/util.h"
#include "tools/upstream/transport.h"

#define CANCEL_PATIENCE_MS 2000

static const char *const revisions[] = {MCP_HANDSHAKE_REVISIONS};

int peer_init(struct peer *peer, struct error *err)
{
    peer->transport = peer->config->url.length ? &http_transport : &stdio_transport;
    return peer->transport->init(peer, err);
}

void peer_free(struct peer *peer)
{
    if (!peer->state)
        return;
    peer_disconnect(peer);
    peer->transport->free(peer);
}

void peer_disconnect(struct peer *peer)
{
    peer->ready = false;
    peer->transport->close(peer);
}

bool peer_is_stateless(const struct peer *peer)
{
    const char *revision = peer->revision;
    return revision && strcmp(revision, MCP_STATELESS) == 0;
}

int peer_check_patience(const struct peer *peer, const struct tool_scope *scope,
                        int64_t deadline_ms, struct error *err)
{
    struct pollfd fds[] = {{peer->stop_fd, POLLIN, 0},
                           {scope ? scope->caller.cancel_fd : -1, POLLRDHUP, 0}};
    if (poll(fds, ARRAY_SIZE(fds), 0) > 0)
        return fds[0].revents ? error_set(err, ERROR_UNAVAILABLE, "the service is stopping")
                              : error_set(err, ERROR_CANCELLED, "the call was cancelled");
    if (clock_now_ms() >= deadline_ms)
        return error_set(err, ERROR_TIMEOUT, "it did not answer in time");
    return 0;
}

void exchange_free(struct exchange *exchange)
{
    buf_free(&exchange->text);
    buf_free(&exchange->outcome);
}

static json_t *client_info(void)
{
    return json_pack("{s:s, s:s}", "name", "berth", "version", BERTH_VERSION);
}

static void add_meta(const struct peer *peer, const struct exchange *exchange)
{
    cleanup_json json_t *meta =
        peer_is_stateless(peer)
            ? json_pack("{s:s, s:o, s:{}}", MCP_META("protocolVersion"), MCP_STATELESS,
                        MCP_META("clientInfo"), client_info(), MCP_META("clientCapabilities"))
            : json_object();
    if (exchange->request.scope)
        json_object_set_new(meta, "progressToken", json_integer(exchange->id));
    if (json_object_size(meta))
        json_object_set(exchange->request.params, "_meta", meta);
}

static int transmit(struct peer *peer, struct exchange *exchange, struct error *err)
{
    const struct request *request = &exchange->request;
    cleanup_json json_t *message = json_pack("{s:s, s:o*, s:s, s:O*}", "jsonrpc", "2.0", "id",
                                             exchange->id ? json_integer(exchange->id) : NULL,
                                             "method", request->method, "params", request->params);
    json_append(&exchange->text, message);
    buf_puts(&exchange->text, "\n");
    if (buf_check(&exchange->text, err) < 0)
        return -1;
    return peer->transport->exchange(peer, exchange, err);
}

static void cancel(struct peer *peer, int64_t id, const char *reason)
{
    /* There, closing the request's connection has said it. */
    if (peer->transport == &http_transport && peer_is_stateless(peer))
        return;
    cleanup_json json_t *params =
        json_pack("{s:I, s:s}", "requestId", (json_int_t)id, "reason", reason);
    cleanup_exchange struct exchange notice = {
        .request = {.method = "notifications/cancelled",
                    .params = params,
                    .deadline_ms = clock_now_ms() + CANCEL_PATIENCE_MS}};
    struct error ignored;
    transmit(peer, &notice, &ignored);
}

static int describe_refusal(const struct peer *peer, struct span error, struct error *err)
{
    cleanup_buf struct buf words = {0};
    cleanup_buf struct buf quoted = {0};
    json_scan_unescape(&words, json_scan_member(error, "message"));
    peer_quote(peer, words.length ? span_of(&words) : error, QUOTE_START, &quoted);
    double code = span_number(json_scan_member(error, "code"));
    return code != 0 ? error_set(err, ERROR_INVALID, "%s (error %.0f)", buf_text(&quoted), code)
                     : error_set(err, ERROR_INVALID, "%s", buf_text(&quoted));
}

static int ask(struct peer *peer, struct exchange *exchange, struct error *err)
{
    if (!exchange->request.params)
        return error_no_memory(err);
    exchange->id = ++peer->last_id;
    add_meta(peer, exchange);
    if (transmit(peer, exchange, err) < 0) {
        if (!exchange->handshake && (err->kind == ERROR_TIMEOUT || err->kind == ERROR_CANCELLED))
            cancel(peer, exchange->id, err->kind == ERROR_TIMEOUT ? "timed out" : "cancelled");
        return -1;
    }
    if (buf_check(&exchange->outcome, err) < 0)
        return -1;
    struct span outcome = span_of(&exchange->outcome);
    if (exchange->refused)
        return describe_refusal(peer, outcome, err);
    if (json_scan_type(outcome) != SCAN_OBJECT)
        return error_set(err, ERROR_INVALID, "its result is not a JSON object");
    if (peer_is_stateless(peer) &&
        json_scan_equals(json_scan_member(outcome, "resultType"), "input_required"))
        return error_set(err, ERROR_INVALID,
                         "it asks for more input from the client, which Berth cannot give");
    return 0;
}

int peer_request(struct peer *peer, const struct request *request, struct buf *result,
                 struct error *err)
{
    cleanup_exchange struct exchange exchange = {.request = *request};
    if (peer_check_patience(peer, request->scope, request->deadline_ms, err) < 0 ||
        ask(peer, &exchange, err) < 0)
        return -1;
    buf_free(result);
    *result = exchange.outcome;
    exchange.outcome = (struct buf){0};
    return 0;
}

static int initialize(struct peer *peer, int64_t deadline_ms, struct error *err)
{
    cleanup_json json_t *params = json_pack("{s:s, s:{}, s:o}", "protocolVersion", revisions[0],
                                            "capabilities", "clientInfo", client_info());
    cleanup_exchange struct exchange greeting = {
        .request = {.method = "initialize", .params = params, .deadline_ms = deadline_ms},
        .handshake = true};
    if (ask(peer, &greeting, err) < 0)
        return -1;
    struct span theirs = json_scan_member(span_of(&greeting.outcome), "protocolVersion");
    for (size_t i = 0; i < ARRAY_SIZE(revisions); i++)
        if (json_scan_equals(theirs, revisions[i]))
            peer->revision = revisions[i];
    if (!peer->revision) {
        cleanup_buf struct buf quoted = {0};
        peer_quote(peer, theirs, QUOTE_START, &quoted);
        return error_set(err, ERROR_INVALID, "it speaks a revision of MCP that Berth does not: %s",
                         buf_text(&quoted));
    }
    cleanup_exchange struct exchange notice = {
        .request = {.method = "notifications/initialized", .deadline_ms = deadline_ms},
        .handshake = true};
    return transmit(peer, &notice, err);
}

static bool discover(struct peer *peer, int64_t deadline_ms)
{
    cleanup_json json_t *params = json_object();
    cleanup_exchange struct exchange probe = {
        .request = {.method = "server/discover", .params = params, .deadline_ms = deadline_ms},
        .handshake = true};
    struct error ignored;
    peer->revision = MCP_STATELESS;
    return ask(peer, &probe, &ignored) == 0;
}

int peer_connect(struct peer *peer, int64_t deadline_ms, struct error *err)
{
    peer_disconnect(peer);
    peer->revision = NULL;
    if (peer->transport->open(peer, err) < 0)
        return -1;
    /* The older handshake goes first: a stateless server must refuse it, whereas an older server
     * may meet server/discover with silence, or exit. */
    if (initialize(peer, deadline_ms, err) < 0 &&
        (err->kind != ERROR_INVALID || !discover(peer, deadline_ms)))
        return -1;
    peer->ready = true;
    return 0;
}
