/* Connect calls: their headers, their frames and their ends. */
#include "server/e2b/rpc.h"

#include <string.h>

#include "base/base64.h"
#include "base/clock.h"
#include "base/util.h"
#include "http/connect.h"
#include "wire/channel.h"

#define KEEPALIVE_SECONDS 50
#define FRAME_LIMIT_BYTES (8 * MIB)
#define TIMEOUT_MAX_MS INT64_C(9999999999) /* the protocol's ten digits */

static int read_user(struct rpc *rpc, struct error *err)
{
    const char *header = http_header(rpc->call, "Authorization");
    if (!header || strncasecmp(header, "Basic ", 6) != 0)
        return 0;
    cleanup_json json_t *encoded = json_ctext(header + 6);
    cleanup_buf struct buf name = {0};
    if (base64_decode(encoded, &name, err) < 0)
        return error_wrap(err, "Authorization");
    buf_truncate(&name, strcspn(buf_text(&name), ":"));
    return e2b_read_user(buf_text(&name), &rpc->root, err);
}

static int read_number(const struct rpc *rpc, const char *name, int64_t *value, struct error *err)
{
    const char *text = http_header(rpc->call, name);
    char *end;
    int64_t number = text ? strtoll(text, &end, 10) : 0;
    if (text && (end == text || *end || number < 0))
        return error_set(err, ERROR_INVALID, "%s must be a whole number", name);
    if (number)
        *value = MIN(number, TIMEOUT_MAX_MS);
    return 0;
}

static int begin(const struct e2b *e2b, struct http_call *call, const char *type, struct rpc *rpc,
                 struct error *err)
{
    *rpc = (struct rpc){.call = call, .settings = e2b->settings, .spoke_ms = clock_now_ms()};
    const char *given = http_header(call, "Content-Type");
    if (given && strncasecmp(given, type, strlen(type)) != 0)
        return error_set(err, ERROR_INVALID, "send %s; only the JSON codec is served", type);
    int64_t keepalive = KEEPALIVE_SECONDS;
    if (read_user(rpc, err) < 0 ||
        read_number(rpc, "Connect-Timeout-Ms", &rpc->timeout_ms, err) < 0 ||
        read_number(rpc, "Keepalive-Ping-Interval", &keepalive, err) < 0)
        return -1;
    rpc->keepalive_ms = keepalive * 1000;
    rpc->deadline_ms = rpc->timeout_ms ? rpc->spoke_ms + rpc->timeout_ms : NO_DEADLINE;
    return e2b_stay(e2b, call, &rpc->stay, err);
}

int rpc_serve_unary(const struct e2b *e2b, struct http_call *call, rpc_unary *method,
                    struct error *err)
{
    struct rpc rpc;
    cleanup_json json_t *request = NULL;
    cleanup_json json_t *reply = NULL;
    if (begin(e2b, call, "application/json", &rpc, err) < 0)
        return -1;
    int result = http_body_json(call, &request, err) < 0 ? -1 : method(&rpc, request, &reply, err);
    if (stay_end(&rpc.stay, result, err) < 0)
        return -1;
    if (!reply)
        reply = json_object();
    return http_reply_json(call, 200, reply, err);
}

static int send_frame(struct rpc *rpc, enum connect_frame kind, json_t *message, struct error *err)
{
    static const char *const headers[] = {"Content-Type", CONNECT_STREAM_TYPE, "X-Accel-Buffering",
                                          "no", NULL};
    cleanup_buf struct buf frame = {0};
    connect_put_frame(&frame, kind, message);
    json_decref(message);
    if (buf_check(&frame, err) < 0 ||
        (!rpc->begun && http_body_begin(rpc->call, 200, -1, headers, err) < 0))
        return -1;
    rpc->begun = true;
    rpc->spoke_ms = clock_now_ms();
    return http_write(rpc->call, frame.data, frame.length, err);
}

int rpc_send(struct rpc *rpc, json_t *message, struct error *err)
{
    return send_frame(rpc, CONNECT_MESSAGE, message, err);
}

static json_t *ending_with(const struct error *failure)
{
    return json_pack("{s:o}", "error", connect_describe(failure));
}

int rpc_serve_stream(const struct e2b *e2b, struct http_call *call, rpc_streaming *method,
                     struct error *err)
{
    struct rpc rpc;
    if (begin(e2b, call, CONNECT_STREAM_TYPE, &rpc, err) < 0)
        return -1;
    int result = stay_end(&rpc.stay, method(&rpc, err), err);
    buf_free(&rpc.input);
    if (result < 0 && (!rpc.begun || err->kind == ERROR_GONE || err->kind == ERROR_CANCELLED))
        return -1;
    return send_frame(&rpc, CONNECT_END, result < 0 ? ending_with(err) : json_object(), err);
}

int rpc_receive(struct rpc *rpc, json_t **message, struct error *err)
{
    for (;;) {
        int kind = connect_take_frame(&rpc->input, FRAME_LIMIT_BYTES, message, err);
        if (kind == CONNECT_END) {
            json_decref(TAKE(*message));
            return error_set(err, ERROR_INVALID, "only a reply has an end frame");
        }
        if (kind != CONNECT_INCOMPLETE)
            return kind < 0 ? -1 : 1;
        char *room = buf_reserve(&rpc->input, 16 * KIB);
        ssize_t got = room ? http_read(rpc->call, room, 16 * KIB, err) : error_no_memory(err);
        if (got == 0 && rpc->input.length)
            return error_set(err, ERROR_INVALID, "the request ends in the middle of a frame");
        if (got <= 0)
            return (int)got;
        buf_grow(&rpc->input, (size_t)got);
    }
}

int rpc_receive_one(struct rpc *rpc, json_t **message, struct error *err)
{
    cleanup_json json_t *first = NULL;
    cleanup_json json_t *second = NULL;
    if (rpc_receive(rpc, &first, err) < 0 || rpc_receive(rpc, &second, err) < 0)
        return -1;
    if (!first || second)
        return error_set(err, ERROR_INVALID, "the request must be exactly one message");
    *message = TAKE(first);
    return 0;
}

int rpc_await(struct rpc *rpc, struct wire_stream *stream, struct error *err)
{
    struct pollfd fds[] = {{wire_stream_fd(stream), POLLIN, 0},
                           {http_client_fd(rpc->call), POLLRDHUP, 0}};
    if (clock_poll(fds, ARRAY_SIZE(fds), MIN(rpc->deadline_ms, rpc->spoke_ms + rpc->keepalive_ms)) <
        0)
        return error_errno(err, "poll");
    if (fds[1].revents)
        return error_set(err, ERROR_CANCELLED, "the client has gone");
    if (clock_now_ms() >= rpc->deadline_ms)
        return error_set(err, ERROR_TIMEOUT, "the call's time ran out");
    return fds[0].revents != 0;
}

void rpc_refuse(struct http_call *call, unsigned status, const struct error *failure)
{
    if (failure->kind == ERROR_GONE || status == 405) {
        e2b_refuse(call, status, failure);
        return;
    }
    struct error ignored;
    const char *type = http_header(call, "Content-Type");
    bool streams = type && strncasecmp(type, CONNECT_STREAM_TYPE, strlen(CONNECT_STREAM_TYPE)) == 0;
    cleanup_json json_t *body = streams ? ending_with(failure) : connect_describe(failure);
    cleanup_buf struct buf frame = {0};
    if (streams) {
        connect_put_frame(&frame, CONNECT_END, body);
        http_reply(call, 200, CONNECT_STREAM_TYPE, &frame, &ignored);
    } else {
        http_reply_json(call, connect_status(failure), body, &ignored);
    }
}
