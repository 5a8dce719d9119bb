/* A stream as its owner sees it: messages in and out, within the window. */
#include "wire/channel_state.h"

#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/util.h"

static bool ended(const struct wire_stream *stream)
{
    return stream->peer_closed || stream->cut || stream->channel->lost;
}

static int refuse_cut(struct error *err)
{
    return error_set(err, ERROR_GONE, "the call was cut off");
}

void stream_wake(struct wire_stream *stream)
{
    if (!stream->signalled && (stream->head || ended(stream)))
        stream->signalled = eventfd_write(stream->event_fd, 1) == 0;
    pthread_cond_signal(&stream->changed);
}

int stream_create(struct wire_channel *channel, uint32_t id, struct wire_stream **out,
                  struct error *err)
{
    /* Only on the service's end, which counts a stream as gone before the guest has closed it. */
    if (!channel->on_stream && channel->stream_count >= CHANNEL_MAX_STREAMS)
        return error_set(err, ERROR_BUSY, "a sandbox takes at most %d calls at one time",
                         CHANNEL_MAX_STREAMS);
    cleanup_close int event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (event_fd < 0)
        return error_errno(err, "make an eventfd");
    struct wire_stream *stream = malloc(sizeof *stream);
    if (!stream)
        return error_no_memory(err);

    *stream = (struct wire_stream){.channel = channel,
                                   .id = id,
                                   .event_fd = take_fd(&event_fd),
                                   .next = channel->streams,
                                   .send_room = STREAM_WINDOW,
                                   .receive_room = STREAM_WINDOW};
    clock_cond_init(&stream->changed);
    channel->streams = stream;
    channel->stream_count++;
    channel->unfreed_streams++;
    channel->last_id = id;
    *out = stream;
    return 0;
}

static int write_control(struct wire_stream *stream, uint8_t type, const uint8_t *data,
                         uint32_t length, struct error *err)
{
    struct frame_header header = {.length = length, .stream = stream->id, .type = type};
    return channel_write(stream->channel, &header, data, err);
}

int wire_stream_open(struct wire_channel *channel, struct wire_stream **out, struct error *err)
{
    SCOPED_LOCK(&channel->open_mutex);
    cleanup_stream struct wire_stream *stream = NULL;
    pthread_mutex_lock(&channel->mutex);
    int result = stream_create(channel, channel->last_id + 1, &stream, err);
    pthread_mutex_unlock(&channel->mutex);

    if (result < 0 || write_control(stream, FRAME_OPEN, NULL, 0, err) < 0)
        return -1;
    *out = TAKE(stream);
    return 0;
}

void wire_stream_close(struct wire_stream **pointer)
{
    struct wire_stream *stream = TAKE(*pointer);
    if (!stream)
        return;
    struct wire_channel *channel = stream->channel;

    pthread_mutex_lock(&channel->mutex);
    struct wire_stream **link = &channel->streams;
    while (*link != stream)
        link = &(*link)->next;
    *link = stream->next;
    channel->stream_count--;
    bool tell_peer = !stream->peer_closed && !channel->lost;
    pthread_mutex_unlock(&channel->mutex);

    struct error ignored;
    if (tell_peer)
        write_control(stream, FRAME_CLOSE, NULL, 0, &ignored);
    while (stream->head) {
        struct frame *frame = stream->head;
        stream->head = frame->next;
        frame_free(&frame);
    }
    pthread_cond_destroy(&stream->changed);
    close(stream->event_fd);
    free(stream);

    SCOPED_LOCK(&channel->mutex);
    channel->unfreed_streams--;
    pthread_cond_signal(&channel->stream_freed);
}

/* Returns 1 with the room taken, or 0 if the peer has closed the stream. */
static int take_room(struct wire_stream *stream, size_t cost, int64_t deadline_ms,
                     struct error *err)
{
    SCOPED_LOCK(&stream->channel->mutex);
    while (stream->send_room < cost && !ended(stream))
        if (!clock_cond_wait(&stream->changed, &stream->channel->mutex, deadline_ms))
            return error_set(err, ERROR_TIMEOUT, "the peer took no data in time");
    if (stream->channel->lost) {
        *err = stream->channel->why_lost;
        return stream->channel->outlived ? 0 : -1;
    }
    if (stream->cut)
        return refuse_cut(err);
    if (stream->peer_closed)
        return 0;
    stream->send_room -= cost;
    return 1;
}

static int send_frames(struct wire_stream *stream, uint8_t type, const void *data, size_t length,
                       int64_t deadline_ms, struct error *err)
{
    const char *next = data ? data : "";
    do {
        /* A peer that gives room and then reads slowly never makes take_room wait. */
        if (deadline_ms && clock_now_ms() > deadline_ms)
            return error_set(err, ERROR_TIMEOUT, "the peer took no data in time");
        uint32_t part = (uint32_t)MIN(length, FRAME_MAX_BYTES);
        int taken = take_room(stream, part + FRAME_COST, deadline_ms, err);
        if (taken <= 0)
            return taken;
        length -= part;
        struct frame_header header = {part, stream->id, type, length ? FRAME_MORE : 0};
        if (channel_write(stream->channel, &header, next, err) < 0)
            return stream->channel->outlived ? 0 : -1;
        next += part;
    } while (length);
    return 0;
}

/* Sets *credit to what should now be granted to the peer, if anything. */
static int pop_frame(struct wire_stream *stream, int64_t deadline_ms, struct frame **out,
                     uint32_t *credit, struct error *err)
{
    SCOPED_LOCK(&stream->channel->mutex);
    while (!stream->head && !ended(stream))
        if (!clock_cond_wait(&stream->changed, &stream->channel->mutex, deadline_ms))
            return error_set(err, ERROR_TIMEOUT, "no answer in time");
    if (stream->cut)
        return refuse_cut(err);
    if (!stream->head && stream->peer_closed)
        return error_set(err, ERROR_LOST, "the peer closed the stream");
    if (!stream->head) {
        *err = stream->channel->why_lost;
        return -1;
    }

    *out = stream->head;
    stream->head = stream->head->next;
    eventfd_t ignored;
    if (!stream->head && !ended(stream)) {
        eventfd_read(stream->event_fd, &ignored);
        stream->signalled = false;
    }

    stream->consumed += (*out)->header.length + FRAME_COST;
    if (stream->consumed >= STREAM_WINDOW / 2 && !ended(stream)) {
        *credit = (uint32_t)stream->consumed;
        stream->receive_room += stream->consumed;
        stream->consumed = 0;
    }
    return 0;
}

static void take_body(struct buf *message, struct buf *body)
{
    if (message->length || message->failed) {
        buf_append(message, body->data, body->length);
        return;
    }
    struct buf empty = *message;
    *message = *body;
    *body = empty;
}

static int receive_frames(struct wire_stream *stream, size_t limit, struct buf *out,
                          int64_t deadline_ms, struct error *err)
{
    buf_truncate(out, 0);
    for (int type = 0;;) {
        cleanup_frame struct frame *frame = NULL;
        uint32_t credit = 0;
        if (pop_frame(stream, deadline_ms, &frame, &credit, err) < 0)
            return -1;
        if ((type && type != frame->header.type) || frame->header.length > limit - out->length) {
            error_format(err, ERROR_LOST, "the peer sent a malformed or oversized message");
            channel_fail(stream->channel, err);
            return -1;
        }
        type = frame->header.type;
        take_body(out, &frame->body);

        if (credit) {
            /* If this fails the channel is lost, and that shows once the queue is empty. */
            uint8_t bytes[4];
            frame_put_u32(bytes, credit);
            write_control(stream, FRAME_CREDIT, bytes, sizeof bytes, err);
        }
        if (!(frame->header.flags & FRAME_MORE))
            return buf_check(out, err) < 0 ? -1 : type;
    }
}

void wire_stream_pace(struct wire_stream *stream, int64_t patience_ms)
{
    stream->paced = true;
    stream->patience_us = patience_ms * 1000;
}

static int64_t earned_us(size_t bytes)
{
    return (int64_t)((bytes + FRAME_COST) * 1000000 / MIB);
}

/* Charges the peer for one message's time, and returns `result` while there is patience left. */
static int settle(struct wire_stream *stream, int result, int64_t began_us, size_t bytes,
                  struct error *err)
{
    stream->patience_us += earned_us(bytes) - (clock_now_us() - began_us);
    if (result >= 0 && stream->patience_us < 0)
        return error_set(err, ERROR_TIMEOUT, "the peer is too slow to finish in time");
    return result;
}

int wire_send(struct wire_stream *stream, uint8_t type, const void *data, size_t length,
              int64_t deadline_ms, struct error *err)
{
    int64_t began_us = stream->paced ? clock_now_us() : 0;
    int result = send_frames(stream, type, data, length, deadline_ms, err);
    return stream->paced ? settle(stream, result, began_us, length, err) : result;
}

int wire_receive(struct wire_stream *stream, size_t limit, struct buf *out, int64_t deadline_ms,
                 struct error *err)
{
    int64_t began_us = stream->paced ? clock_now_us() : 0;
    int type = receive_frames(stream, limit, out, deadline_ms, err);
    return stream->paced ? settle(stream, type, began_us, out->length, err) : type;
}

int wire_stream_fd(const struct wire_stream *stream)
{
    return stream->event_fd;
}

void wire_stream_cut(struct wire_stream *stream)
{
    SCOPED_LOCK(&stream->channel->mutex);
    stream->cut = true;
    stream_wake(stream);
}

void wire_cut_streams(struct wire_channel *channel)
{
    SCOPED_LOCK(&channel->mutex);
    for (struct wire_stream *stream = channel->streams; stream; stream = stream->next) {
        stream->cut = true;
        stream_wake(stream);
    }
}
