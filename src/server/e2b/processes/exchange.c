/* Talking to the guest about processes. */
#include "server/e2b/processes/exchange.h"

#include "base/clock.h"
#include "base/util.h"

int exchange_begin(struct rpc *rpc, json_t *order, struct wire_stream **stream, struct error *err)
{
    return message_start(rpc->stay.channel, MESSAGE_PROCESS, json_incref(order), stream,
                         clock_now_ms() + EXCHANGE_PATIENCE_MS, err);
}

/* Here a guest may also say that it is at one of its limits. */
static int refuse(const struct buf *message, struct error *err)
{
    cleanup_json json_t *failure = NULL;
    bool busy = json_parse_object(message->data, message->length, &failure, err) == 0 &&
                json_get_integer(failure, "kind") == ERROR_BUSY;
    message_refuse(MESSAGE_FAILED, message, err);
    if (busy)
        err->kind = ERROR_BUSY;
    return -1;
}

int exchange_receive(struct rpc *rpc, struct wire_stream *stream, size_t limit, struct buf *out,
                     int64_t deadline_ms, struct error *err)
{
    struct pollfd fds[] = {{wire_stream_fd(stream), POLLIN, 0},
                           {http_client_fd(rpc->call), POLLRDHUP, 0}};
    if (clock_poll(fds, ARRAY_SIZE(fds), MIN(deadline_ms, rpc->deadline_ms)) <= 0)
        return error_set(err, ERROR_TIMEOUT, "the sandbox did not answer in time");
    if (!fds[0].revents)
        return error_set(err, ERROR_CANCELLED, "the client has gone");
    int type = wire_receive(stream, limit, out, clock_now_ms() + EXCHANGE_PATIENCE_MS, err);
    return type == MESSAGE_FAILED ? refuse(out, err) : type;
}

int exchange_expect(struct rpc *rpc, struct wire_stream *stream, int wanted, struct buf *out,
                    int64_t deadline_ms, struct error *err)
{
    int type = exchange_receive(rpc, stream, FRAME_MAX_BYTES, out, deadline_ms, err);
    return type < 0 ? -1 : type == wanted ? 0 : message_refuse(type, out, err);
}
