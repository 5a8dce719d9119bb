/* Sending to a sandbox's server and reading from it, within bounds. */
#include "server/e2b/ports/link.h"

#include "base/clock.h"
#include "base/util.h"
#include "wire/dial.h"

#define HEAD_PATIENCE_MS ((int64_t)600 * 1000)
#define STALL_MS 60000
#define GUEST_PATIENCE_MS 10000
/* A reply cannot be passed on before the request's body has gone by, so its start waits here. This
 * bounds them all for one sandbox. */
#define EARLY_REPLIES_MAX_MIB 64U

struct port_link {
    struct link base;
    struct wire_stream *stream;
    size_t granted; /* the room that the input has been given while we send */
};

static struct port_link *port_of(struct link *link)
{
    return (struct port_link *)link;
}

static void link_close(struct port_link *port)
{
    wire_stream_close(&port->stream);
    buf_free(&port->base.input);
}

/* Returns 1 if a message is there, and 0 at the deadline. */
static int await_message(struct link *link, int64_t deadline_ms, struct error *err)
{
    struct pollfd fds[] = {{wire_stream_fd(port_of(link)->stream), POLLIN, 0},
                           {http_client_fd(link->call), POLLRDHUP, 0}};
    if (clock_poll(fds, ARRAY_SIZE(fds), deadline_ms) < 0)
        return error_errno(err, "poll");
    if (fds[1].revents)
        return error_set(err, ERROR_CANCELLED, "the client has gone");
    return fds[0].revents != 0;
}

static int link_open(struct link *link, struct wire_channel *channel, int port, struct error *err)
{
    cleanup_buf struct buf message = {0};
    int64_t deadline = clock_now_ms() + DIAL_CONNECT_MS + GUEST_PATIENCE_MS;
    if (message_start(channel, MESSAGE_DIAL, json_pack("{s:i}", "port", port),
                      &port_of(link)->stream, deadline, err) < 0 ||
        await_message(link, deadline, err) < 0)
        return -1;
    return message_expect(port_of(link)->stream, MESSAGE_EVENT, FRAME_MAX_BYTES, &message, NULL,
                          deadline, err);
}

static int take_message(struct link *link, struct error *err)
{
    cleanup_buf struct buf message = {0};
    int type = wire_receive(port_of(link)->stream, FRAME_MAX_BYTES, &message,
                            clock_now_ms() + GUEST_PATIENCE_MS, err);
    link->ended = type == MESSAGE_END;
    if (type != MESSAGE_DATA)
        return link->ended ? 0 : type < 0 ? -1 : message_refuse(type, &message, err);
    link_compact(link);
    buf_append(&link->input, message.data, message.length);
    return buf_check(&link->input, err);
}

static int take_early_message(struct link *link, struct error *err)
{
    if (link->input.length + FRAME_MAX_BYTES > port_of(link)->granted) {
        cleanup_buf struct buf quota = {0};
        buf_printf(&quota, "%s early", json_get_text(http_identity(link->call), "id"));
        if (!http_take_quota(link->call, buf_text(&quota), EARLY_REPLIES_MAX_MIB))
            return error_set(err, ERROR_LOST,
                             "the sandbox has sent more than %u MiB in reply to requests that it "
                             "has not read to their end",
                             EARLY_REPLIES_MAX_MIB);
        port_of(link)->granted += MIB;
    }
    return take_message(link, err);
}

/* A server that answers as it reads takes no more until we have taken some of that. */
static int send_frame(struct link *link, const char *data, size_t length, struct error *err)
{
    int64_t deadline = clock_now_ms() + STALL_MS;
    for (int waiting = 0; clock_now_ms() < deadline;) {
        if (wire_send(port_of(link)->stream, MESSAGE_DATA, data, length,
                      waiting ? 0 : clock_now_ms() + DIAL_RETRY_MS, err) == 0)
            return 0;
        if (err->kind != ERROR_TIMEOUT || (waiting = await_message(link, 0, err)) < 0)
            return -1;
        waiting = waiting && !link->ended;
        if (waiting && take_early_message(link, err) < 0)
            return -1;
    }
    return error_set(err, ERROR_TIMEOUT, "the server has read none of the request for %d seconds",
                     STALL_MS / 1000);
}

static int link_send(struct link *link, const char *data, size_t length, struct error *err)
{
    for (size_t at = 0, step; at < length; at += step) {
        step = MIN(length - at, FRAME_MAX_BYTES);
        if (send_frame(link, data + at, step, err) < 0)
            return -1;
    }
    return 0;
}

static int link_receive(struct link *link, int64_t deadline_ms, struct error *err)
{
    int waiting = await_message(link, deadline_ms, err);
    return waiting > 0 && take_message(link, err) < 0 ? -1 : waiting;
}

static int link_join(struct link *link, int socket, struct buf *early, struct error *err)
{
    if (link->ended)
        return 0;
    const struct dial_bridge bridge = {.stream = port_of(link)->stream,
                                       .socket = socket,
                                       .to_stream = early,
                                       .to_socket = &link->input,
                                       .silence_ms = LINK_SILENCE_MS,
                                       .half_closed_ms = STALL_MS};
    if (dial_carry(&bridge, err) < 0)
        return -1;
    /* To close before the guest does would abort what it is still delivering. */
    wire_receive(port_of(link)->stream, FRAME_MAX_BYTES, &link->input, clock_now_ms() + STALL_MS,
                 err);
    return 0;
}

int link_relay(const struct port_request *request, struct wire_channel *channel, bool *begun,
               struct error *err)
{
    static const struct link_carrier carrier = {link_send, link_receive, link_join};
    __attribute__((cleanup(link_close))) struct port_link port = {
        .base = {.carrier = &carrier, .call = request->call}};
    struct link *link = &port.base;
    cleanup_buf struct buf lines = {0};
    struct reply_head head;
    *begun = false;
    if (link_open(link, channel, request->target.port, err) < 0 ||
        link_send(link, request->head.data, request->head.length, err) < 0 ||
        relay_send_body(link, request->chunked, err) < 0)
        return -1;
    if (relay_read_final_head(link, request->upgrade, &lines, &head,
                              clock_now_ms() + HEAD_PATIENCE_MS, err) < 0) {
        if (err->kind == ERROR_INVALID)
            err->kind = ERROR_LOST; /* The fault is not the client's. */
        return error_wrap(err, "the reply from port %d", request->target.port);
    }
    *begun = true;
    struct client_headers headers;
    headers_for_client(request, &head, &headers);
    return relay_pass_reply(link, &head, &headers, err);
}
