/* The process.Process service: its routes and methods. */
#include <string.h>

#include "base/clock.h"
#include "server/e2b/processes/events.h"
#include "server/e2b/processes/exchange.h"
#include "server/e2b/processes/request.h"
#include "wire/processes.h"

#define PREFIX "/process.Process/"
/* Shorter than the SDKs' own, so that the caller learns why. */
#define INPUT_PATIENCE_MS 30000
#define LIST_MAX_BYTES (8 * MIB)

static int start(struct rpc *rpc, struct error *err)
{
    cleanup_json json_t *request = NULL;
    cleanup_json json_t *order = NULL;
    if (rpc_receive_one(rpc, &request, err) < 0 ||
        process_read_start(request, rpc->stay.terms, rpc->root, rpc->timeout_ms, &order, err) < 0)
        return -1;
    return process_relay_events(rpc, order, err);
}

static int connect_to(struct rpc *rpc, struct error *err)
{
    cleanup_json json_t *request = NULL;
    cleanup_json json_t *order = NULL;
    if (rpc_receive_one(rpc, &request, err) < 0 ||
        process_read_selector(request, "connect", &order, err) < 0)
        return -1;
    return process_relay_events(rpc, order, err);
}

static int list(struct rpc *rpc, json_t *request, json_t **reply, struct error *err)
{
    (void)request;
    cleanup_json json_t *order = json_pack("{s:s}", "action", "list");
    cleanup_json json_t *processes = json_array();
    cleanup_stream struct wire_stream *stream = NULL;
    cleanup_buf struct buf message = {0};
    int64_t deadline = clock_now_ms() + EXCHANGE_PATIENCE_MS;
    if (exchange_begin(rpc, order, &stream, err) < 0)
        return -1;
    for (size_t total = 0;;) {
        json_t *process;
        int type =
            exchange_receive(rpc, stream, 2 * COMMAND_CONFIG_MAX_BYTES, &message, deadline, err);
        if (type < 0)
            return -1;
        if (type == MESSAGE_DONE)
            break;
        if ((total += json_weight(message.data, message.length)) > LIST_MAX_BYTES)
            return error_set(err, ERROR_BUSY,
                             "the running commands and their variables are more than the %zu MiB "
                             "that can be listed",
                             LIST_MAX_BYTES / MIB);
        if (type != MESSAGE_EVENT || json_array_size(processes) == COMMANDS_MAX ||
            json_parse_object(message.data, message.length, &process, err) < 0)
            return message_refuse(type, &message, err);
        if (json_array_append_new(processes, process) < 0)
            return error_no_memory(err);
    }
    *reply = json_pack("{s:O}", "processes", processes);
    return *reply ? 0 : error_no_memory(err);
}

/* `read_more` may be NULL. */
static int act(struct rpc *rpc, const char *action, const json_t *request,
               int (*read_more)(const json_t *request, json_t *order, struct error *err),
               struct error *err)
{
    cleanup_json json_t *order = NULL;
    cleanup_stream struct wire_stream *stream = NULL;
    cleanup_buf struct buf done = {0};
    if (process_read_selector(request, action, &order, err) < 0 ||
        (read_more && read_more(request, order, err) < 0) ||
        exchange_begin(rpc, order, &stream, err) < 0)
        return -1;
    return exchange_expect(rpc, stream, MESSAGE_DONE, &done, clock_now_ms() + EXCHANGE_PATIENCE_MS,
                           err);
}

static int close_stdin(struct rpc *rpc, json_t *request, json_t **reply, struct error *err)
{
    (void)reply;
    return act(rpc, "close", request, NULL, err);
}

static int send_signal(struct rpc *rpc, json_t *request, json_t **reply, struct error *err)
{
    (void)reply;
    return act(rpc, "signal", request, process_read_signal, err);
}

static int update(struct rpc *rpc, json_t *request, json_t **reply, struct error *err)
{
    (void)reply;
    return act(rpc, "resize", request, process_read_size, err);
}

/* Waits for room until `deadline_ms`. */
static int give_input(struct rpc *rpc, json_t *order, const json_t *request, int64_t deadline_ms,
                      struct error *err)
{
    cleanup_stream struct wire_stream *stream = NULL;
    cleanup_buf struct buf data = {0};
    cleanup_buf struct buf answer = {0};
    if (process_read_input(request, order, &data, err) < 0 ||
        exchange_begin(rpc, order, &stream, err) < 0)
        return -1;
    if (exchange_expect(rpc, stream, MESSAGE_EVENT, &answer, deadline_ms, err) < 0) {
        if (err->kind == ERROR_TIMEOUT)
            error_format(err, ERROR_TIMEOUT,
                         "the process has not read the %g MiB of input that wait for it, so this "
                         "input was not sent",
                         in_mib(COMMAND_INPUT_FULL_BYTES));
        return -1;
    }
    deadline_ms = clock_now_ms() + EXCHANGE_PATIENCE_MS;
    if (wire_send(stream, MESSAGE_DATA, data.data, data.length, deadline_ms, err) < 0)
        return -1;
    return exchange_expect(rpc, stream, MESSAGE_DONE, &answer, deadline_ms, err);
}

static int send_input(struct rpc *rpc, json_t *request, json_t **reply, struct error *err)
{
    (void)reply;
    cleanup_json json_t *order = NULL;
    if (process_read_selector(request, "input", &order, err) < 0)
        return -1;
    return give_input(rpc, order, request, clock_now_ms() + INPUT_PATIENCE_MS, err);
}

/* *order is NULL until a frame has selected the process. */
static int take_input_frame(struct rpc *rpc, const json_t *frame, json_t **order, struct error *err)
{
    json_t *selection = NULL;
    json_t *data = NULL;
    if (json_field(frame, "start", JSON_OBJECT, &selection, err) < 0 ||
        json_field(frame, "data", JSON_OBJECT, &data, err) < 0)
        return -1;
    if (selection) {
        json_decref(TAKE(*order));
        if (process_read_selector(selection, "input", order, err) < 0)
            return -1;
        /* This changes nothing, but fails if there is no such process. */
        return act(rpc, "resize", selection, NULL, err);
    }
    if (data && !*order)
        return error_set(err, ERROR_INVALID, "send \"start\" before \"data\"");
    return data ? give_input(rpc, *order, data, NO_DEADLINE, err) : 0;
}

static int stream_input(struct rpc *rpc, struct error *err)
{
    for (cleanup_json json_t *order = NULL;;) {
        cleanup_json json_t *frame = NULL;
        int more = rpc_receive(rpc, &frame, err);
        if (more <= 0)
            return more < 0 ? -1 : rpc_send(rpc, json_object(), err);
        if (take_input_frame(rpc, frame, &order, err) < 0)
            return -1;
    }
}

#define SERVE(method, serve)                                                            \
    static int serve_##method(void *context, struct http_call *call, struct error *err) \
    {                                                                                   \
        return serve(context, call, method, err);                                       \
    }

SERVE(start, rpc_serve_stream)
SERVE(connect_to, rpc_serve_stream)
SERVE(stream_input, rpc_serve_stream)
SERVE(list, rpc_serve_unary)
SERVE(send_input, rpc_serve_unary)
SERVE(close_stdin, rpc_serve_unary)
SERVE(send_signal, rpc_serve_unary)
SERVE(update, rpc_serve_unary)

static const struct http_route routes[] = {
    {"POST", PREFIX "Start", HTTP_RUN, serve_start, HTTP_STREAMS},
    {"POST", PREFIX "Connect", HTTP_RUN, serve_connect_to, HTTP_STREAMS},
    {"POST", PREFIX "StreamInput", HTTP_RUN, serve_stream_input, HTTP_STREAMS},
    {"POST", PREFIX "List", HTTP_RUN, serve_list, HTTP_PLAIN},
    {"POST", PREFIX "SendInput", HTTP_RUN, serve_send_input, HTTP_PLAIN},
    {"POST", PREFIX "CloseStdin", HTTP_RUN, serve_close_stdin, HTTP_PLAIN},
    {"POST", PREFIX "SendSignal", HTTP_RUN, serve_send_signal, HTTP_PLAIN},
    {"POST", PREFIX "Update", HTTP_RUN, serve_update, HTTP_PLAIN},
    {0},
};

static bool claims(void *context, const struct http_call *call)
{
    (void)context;
    return e2b_is_for(call, E2B_DAEMON_PORT, PREFIX);
}

const struct http_face e2b_process_face = {.claims = claims,
                                           .routes = routes,
                                           .authorize = e2b_authorize_daemon,
                                           .refuse = rpc_refuse,
                                           .subject = e2b_subject};
