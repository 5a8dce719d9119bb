/* Sending to a sandbox's server and reading from it, within bounds. */
#include "server/e2b/ports/link.h"

#include <string.h>

#include "base/clock.h"
#include "base/util.h"
#include "server/e2b/ports/syntax.h"

#define STALL_MS 60000
#define GUEST_PATIENCE_MS 10000
/* A reply cannot be passed on before the request's body has gone by, so its start waits here. This
 * bounds them all for one sandbox. */
#define EARLY_REPLIES_MAX_MIB 64U

void link_close(struct link *link)
{
    wire_stream_close(&link->stream);
    buf_free(&link->input);
}

/* Returns 1 if a message is there, and 0 at the deadline. */
static int await_message(const struct link *link, int64_t deadline_ms, struct error *err)
{
    struct pollfd fds[] = {{wire_stream_fd(link->stream), POLLIN, 0},
                           {http_client_fd(link->call), POLLRDHUP, 0}};
    if (clock_poll(fds, ARRAY_SIZE(fds), deadline_ms) < 0)
        return error_errno(err, "poll");
    if (fds[1].revents)
        return error_set(err, ERROR_CANCELLED, "the client has gone");
    return fds[0].revents != 0;
}

int link_open(struct link *link, struct wire_channel *channel, int port, struct error *err)
{
    cleanup_buf struct buf message = {0};
    int64_t deadline = clock_now_ms() + DIAL_CONNECT_MS + GUEST_PATIENCE_MS;
    if (message_start(channel, MESSAGE_DIAL, json_pack("{s:i}", "port", port), &link->stream,
                      deadline, err) < 0 ||
        await_message(link, deadline, err) < 0)
        return -1;
    return message_expect(link->stream, MESSAGE_EVENT, FRAME_MAX_BYTES, &message, NULL, deadline,
                          err);
}

static int take_message(struct link *link, struct error *err)
{
    cleanup_buf struct buf message = {0};
    int type = wire_receive(link->stream, FRAME_MAX_BYTES, &message,
                            clock_now_ms() + GUEST_PATIENCE_MS, err);
    link->ended = type == MESSAGE_END;
    if (type != MESSAGE_DATA)
        return link->ended ? 0 : type < 0 ? -1 : message_refuse(type, &message, err);
    buf_consume(&link->input, link->taken);
    link->taken = 0;
    buf_append(&link->input, message.data, message.length);
    return buf_check(&link->input, err);
}

static int take_early_message(struct link *link, struct error *err)
{
    if (link->input.length + FRAME_MAX_BYTES > link->granted) {
        cleanup_buf struct buf quota = {0};
        buf_printf(&quota, "%s early", json_get_text(http_identity(link->call), "id"));
        if (!http_take_quota(link->call, buf_text(&quota), EARLY_REPLIES_MAX_MIB))
            return error_set(err, ERROR_LOST,
                             "the sandbox has sent more than %u MiB in reply to requests that it "
                             "has not read to their end",
                             EARLY_REPLIES_MAX_MIB);
        link->granted += MIB;
    }
    return take_message(link, err);
}

/* A server that answers as it reads takes no more until we have taken some of that. */
static int send_frame(struct link *link, const char *data, size_t length, struct error *err)
{
    int64_t deadline = clock_now_ms() + STALL_MS;
    for (int waiting = 0; clock_now_ms() < deadline;) {
        if (wire_send(link->stream, MESSAGE_DATA, data, length,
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

int link_send(struct link *link, const char *data, size_t length, struct error *err)
{
    for (size_t at = 0, step; at < length; at += step) {
        step = MIN(length - at, FRAME_MAX_BYTES);
        if (send_frame(link, data + at, step, err) < 0)
            return -1;
    }
    return 0;
}

/* Returns how many bytes are there to be taken, which is 0 only at the end. */
static ssize_t fill(struct link *link, int64_t deadline_ms, struct error *err)
{
    while (link->taken == link->input.length && !link->ended) {
        int waiting = clock_now_ms() < deadline_ms ? await_message(link, deadline_ms, err) : 0;
        if (!waiting)
            return error_set(err, ERROR_TIMEOUT, "the server has not answered in time");
        if (waiting < 0 || take_message(link, err) < 0)
            return -1;
    }
    return (ssize_t)(link->input.length - link->taken);
}

ssize_t link_read(struct link *link, size_t most, const char **data, int64_t deadline_ms,
                  struct error *err)
{
    ssize_t available = fill(link, deadline_ms, err);
    if (available <= 0)
        return available;
    size_t length = MIN((size_t)available, MIN(most, FRAME_MAX_BYTES));
    *data = link->input.data + link->taken;
    link->taken += length;
    return (ssize_t)length;
}

int link_read_line(struct link *link, struct buf *out, size_t limit, int64_t deadline_ms,
                   struct error *err)
{
    size_t start = out->length;
    for (const char *newline = NULL; !newline;) {
        ssize_t available = fill(link, deadline_ms, err);
        if (available <= 0)
            return available < 0 ? -1 : error_set(err, ERROR_INVALID, "it ends too soon");
        const char *data = link->input.data + link->taken;
        newline = memchr(data, '\n', (size_t)available);
        size_t length = newline ? (size_t)(newline + 1 - data) : (size_t)available;
        if (out->length + length > limit)
            return error_set(err, ERROR_INVALID, "its head is longer than %zu bytes", limit);
        buf_append(out, data, length);
        link->taken += length;
    }
    if (buf_check(out, err) < 0)
        return -1;

    size_t end = out->length - 1;
    end -= end > start && out->data[end - 1] == '\r';
    out->data[end] = '\0';
    buf_truncate(out, end + 1);
    if (strlen(out->data + start) != end - start || !syntax_is_text(out->data + start))
        return error_set(err, ERROR_INVALID, "a line holds a control character");
    return 0;
}

int link_join(struct link *link, int socket, struct buf *early, struct error *err)
{
    buf_consume(&link->input, link->taken);
    link->taken = 0;
    if (link->ended)
        return 0;
    const struct dial_bridge bridge = {.stream = link->stream,
                                       .socket = socket,
                                       .to_stream = early,
                                       .to_socket = &link->input,
                                       .silence_ms = LINK_SILENCE_MS,
                                       .half_closed_ms = STALL_MS};
    if (dial_carry(&bridge, err) < 0)
        return -1;
    /* To close before the guest does would abort what it is still delivering. */
    wire_receive(link->stream, FRAME_MAX_BYTES, &link->input, clock_now_ms() + STALL_MS, err);
    return 0;
}
