/* Joining a socket to a stream, at either end of a dial. */
#include "wire/dial.h"

#include <sys/socket.h>

#include "base/clock.h"
#include "base/util.h"
#include "wire/channel_state.h"

/* How soon an abort is noticed behind bytes that the socket does not take. */
#define ABORT_CHECK_MS 100

struct progress {
    bool input_ended; /* the socket's */
    bool end_sent;
    bool output_ended;
    bool done;
    int64_t moved_at_ms;
};

static bool was_closed(struct wire_stream *stream)
{
    SCOPED_LOCK(&stream->channel->mutex);
    return stream->peer_closed || stream->channel->lost;
}

/* An orderly end shows as a hang-up only once our side has ended too. */
static bool was_reset(int socket, const struct progress *progress)
{
    struct pollfd state = {.fd = socket};
    return poll(&state, 1, 0) > 0 && (state.revents & POLLERR || !progress->output_ended);
}

/* A reset counts as the end: a server that answers without reading the request causes one. */
static int read_socket(const struct dial_bridge *bridge, struct progress *progress,
                       struct error *err)
{
    char *room = buf_reserve(bridge->to_stream, FRAME_MAX_BYTES);
    if (!room)
        return error_no_memory(err);
    ssize_t got = recv(bridge->socket, room, FRAME_MAX_BYTES, MSG_DONTWAIT);
    buf_grow(bridge->to_stream, (size_t)MAX(got, 0));
    progress->input_ended = got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR);
    if (got >= 0)
        progress->moved_at_ms = clock_now_ms();
    return 0;
}

static void write_socket(const struct dial_bridge *bridge, struct progress *progress)
{
    struct buf *bytes = bridge->to_socket;
    ssize_t sent = send(bridge->socket, bytes->data, bytes->length, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    progress->output_ended = sent < 0;
    progress->moved_at_ms = clock_now_ms();
    buf_consume(bytes, sent < 0 ? bytes->length : (size_t)sent);
}

static void read_refusal(const struct buf *message, struct error *refusal)
{
    cleanup_json json_t *failure = NULL;
    if (json_parse_object(message->data, message->length, &failure, refusal) == 0)
        error_format(refusal, (enum error_kind)json_get_integer(failure, "kind"), "%s",
                     json_get_text(failure, "message"));
}

static int read_stream(const struct dial_bridge *bridge, struct progress *progress,
                       struct error *err)
{
    int type = wire_receive(bridge->stream, FRAME_MAX_BYTES, bridge->to_socket,
                            clock_now_ms() + DIAL_CONNECT_MS, err);
    if (type == MESSAGE_FAILED && bridge->refusal)
        read_refusal(bridge->to_socket, bridge->refusal);
    if (type != MESSAGE_DATA && type != MESSAGE_END && type != MESSAGE_DONE)
        return type < 0 ? -1 : message_refuse(type, bridge->to_socket, err);
    if (type == MESSAGE_END)
        shutdown(bridge->socket, SHUT_WR);
    progress->done = type == MESSAGE_DONE;
    progress->output_ended |= type != MESSAGE_DATA;
    if (progress->output_ended)
        buf_truncate(bridge->to_socket, 0);
    return 0;
}

static int write_stream(const struct dial_bridge *bridge, struct progress *progress,
                        int64_t deadline_ms, struct error *err)
{
    struct buf *bytes = bridge->to_stream;
    size_t length = MIN(bytes->length, FRAME_MAX_BYTES);
    if (wire_send(bridge->stream, length ? MESSAGE_DATA : MESSAGE_END, bytes->data, length,
                  deadline_ms, err) < 0)
        return err->kind == ERROR_TIMEOUT ? 0 : -1;
    progress->end_sent = !length;
    buf_consume(bytes, length);
    return 0;
}

static bool has_to_send(const struct dial_bridge *bridge, const struct progress *progress)
{
    return bridge->to_stream->length || (progress->input_ended && !progress->end_sent);
}

static int step(const struct dial_bridge *bridge, struct progress *progress, int64_t deadline_ms,
                struct error *err)
{
    bool sending = has_to_send(bridge, progress);
    bool reading = !sending && !progress->input_ended;
    bool writing = bridge->to_socket->length;
    struct pollfd fds[] = {{reading ? bridge->socket : -1, POLLIN, 0},
                           {writing ? bridge->socket : -1, POLLOUT, 0},
                           {writing ? -1 : wire_stream_fd(bridge->stream), POLLIN, 0}};
    if (writing)
        deadline_ms = clock_now_ms() + ABORT_CHECK_MS;
    int ready = clock_poll(fds, ARRAY_SIZE(fds), sending ? 0 : deadline_ms);
    if (ready < 0)
        return error_errno(err, "poll");

    if ((fds[0].revents && read_socket(bridge, progress, err) < 0) ||
        (fds[2].revents && read_stream(bridge, progress, err) < 0))
        return -1;
    if (bridge->to_socket->length)
        write_socket(bridge, progress);
    if (!has_to_send(bridge, progress))
        return 0;
    return write_stream(bridge, progress, ready ? 0 : clock_now_ms() + DIAL_RETRY_MS, err);
}

int dial_carry(const struct dial_bridge *bridge, struct error *err)
{
    /* Only the client can abort. What a server sent before it went is still to be delivered. */
    bool is_guest = bridge->stream->channel->on_stream != NULL;
    struct progress progress = {.moved_at_ms = clock_now_ms()};
    while (!progress.done && !(progress.end_sent && progress.output_ended)) {
        int64_t patience = progress.input_ended ? bridge->half_closed_ms : bridge->silence_ms;
        int64_t deadline = patience ? progress.moved_at_ms + patience : NO_DEADLINE;
        if (clock_now_ms() >= deadline)
            return error_set(err, ERROR_TIMEOUT, "the connection has been silent for too long");
        if (is_guest ? was_closed(bridge->stream) : was_reset(bridge->socket, &progress))
            return error_set(err, ERROR_CANCELLED, "the connection was aborted");
        if (step(bridge, &progress, deadline, err) < 0)
            return -1;
    }
    return 0;
}
