/* A channel's life, and the thread that reads its socket. */
#include "wire/channel_state.h"

#include <sys/socket.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/thread.h"
#include "base/util.h"

/* A peer's reader never waits for anything but the socket, so a socket that stays full means a
 * peer that is stuck or hostile. */
#define WRITE_STALL_MS 30000

void channel_fail(struct wire_channel *channel, const struct error *why)
{
    SCOPED_LOCK(&channel->mutex);
    if (channel->lost)
        return;
    channel->lost = true;
    channel->why_lost = *why;
    channel->why_lost.kind = ERROR_LOST;
    shutdown(channel->fd, SHUT_RDWR);
    for (struct wire_stream *stream = channel->streams; stream; stream = stream->next)
        stream_wake(stream);
}

static int send_parts(int fd, struct iovec parts[2], struct error *err)
{
    int64_t deadline = clock_now_ms() + WRITE_STALL_MS;
    while (parts[0].iov_len + parts[1].iov_len) {
        struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
        ssize_t sent = sendmsg(fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent < 0 && errno != EAGAIN && errno != EINTR)
            return error_set(err, ERROR_LOST, "the connection was closed");
        if (sent < 0 && clock_poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, deadline) == 0)
            return error_set(err, ERROR_LOST, "the peer stopped reading");
        for (int i = 0; i < 2 && sent > 0; i++) {
            size_t step = MIN((size_t)sent, parts[i].iov_len);
            parts[i].iov_base = (char *)parts[i].iov_base + step;
            parts[i].iov_len -= step;
            sent -= (ssize_t)step;
        }
    }
    return 0;
}

int channel_write(struct wire_channel *channel, const struct frame_header *header, const void *data,
                  struct error *err)
{
    uint8_t bytes[FRAME_HEADER_BYTES];
    frame_encode(header, bytes);
    struct iovec parts[2] = {{bytes, sizeof bytes}, {(void *)data, header->length}};

    SCOPED_LOCK(&channel->write_mutex);
    if (send_parts(channel->fd, parts, err) == 0)
        return 0;
    channel_fail(channel, err);
    *err = channel->why_lost; /* Never written again once the channel is lost. */
    return -1;
}

void frame_free(struct frame **frame)
{
    if (*frame)
        buf_free(&(*frame)->body);
    free(TAKE(*frame));
}

static uint32_t number_in(const struct frame *frame)
{
    return frame_get_u32((const uint8_t *)frame->body.data);
}

static int read_frame(int fd, int64_t deadline_ms, struct frame **out, struct error *err)
{
    uint8_t bytes[FRAME_HEADER_BYTES];
    struct frame_header header;
    if (io_read_exact(fd, bytes, sizeof bytes, deadline_ms, err) < 0 ||
        frame_decode(bytes, &header, err) < 0)
        return -1;
    cleanup_frame struct frame *frame = calloc(1, sizeof *frame);
    char *room = frame ? buf_reserve(&frame->body, header.length) : NULL;
    if (!room)
        return error_no_memory(err);
    if (io_read_exact(fd, room, header.length, deadline_ms, err) < 0)
        return -1;
    frame->header = header;
    buf_grow(&frame->body, header.length);
    *out = TAKE(frame);
    return 0;
}

static int accept_stream(struct wire_channel *channel, uint32_t id, struct error *err)
{
    struct wire_stream *stream;
    {
        SCOPED_LOCK(&channel->mutex);
        if (!channel->on_stream || id <= channel->last_id)
            return error_set(err, ERROR_LOST, "the peer opened a stream out of turn");
        if (stream_create(channel, id, &stream, err) < 0)
            return -1;
    }
    channel->on_stream(channel->context, stream);
    return 0;
}

/* Takes *frame if it queues it. */
static int deliver(struct wire_channel *channel, struct frame **frame, struct error *err)
{
    const struct frame_header header = (*frame)->header;
    SCOPED_LOCK(&channel->mutex);
    if (header.type == FRAME_HELLO || header.stream > channel->last_id)
        return error_set(err, ERROR_LOST, "the peer sent a frame for no stream");

    struct wire_stream *stream = channel->streams;
    while (stream && stream->id != header.stream)
        stream = stream->next;
    if (!stream)
        return 0; /* It crossed with our CLOSE. */
    if (stream->peer_closed)
        return error_set(err, ERROR_LOST, "the peer wrote to a stream that it had closed");

    if (header.type == FRAME_CLOSE) {
        stream->peer_closed = true;
    } else if (header.type == FRAME_CREDIT) {
        size_t credit = number_in(*frame);
        if (credit > STREAM_WINDOW - stream->send_room)
            return error_set(err, ERROR_LOST, "the peer gave credit for more than was sent");
        stream->send_room += credit;
    } else {
        if (header.length + FRAME_COST > stream->receive_room)
            return error_set(err, ERROR_LOST, "the peer sent more than its window");
        stream->receive_room -= header.length + FRAME_COST;
        *(stream->head ? &stream->tail->next : &stream->head) = *frame;
        stream->tail = TAKE(*frame);
    }
    stream_wake(stream);
    return 0;
}

static void read_until_lost(struct wire_channel *channel, struct error *err)
{
    for (;;) {
        cleanup_frame struct frame *frame = NULL;
        if (read_frame(channel->fd, NO_DEADLINE, &frame, err) < 0)
            break;
        if ((frame->header.type == FRAME_OPEN ? accept_stream(channel, frame->header.stream, err)
                                              : deliver(channel, &frame, err)) < 0)
            break;
    }
    channel_fail(channel, err);
}

static void *reader_main(void *argument)
{
    struct wire_channel *channel = argument;
    struct error err;
    read_until_lost(channel, &err);

    pthread_mutex_lock(&channel->mutex);
    bool expected = channel->closing;
    pthread_mutex_unlock(&channel->mutex);
    if (!expected && channel->on_lost)
        channel->on_lost(channel->context);
    return NULL;
}

static struct wire_channel *channel_new(int fd, void *context)
{
    struct wire_channel *channel = malloc(sizeof *channel);
    if (channel)
        *channel = (struct wire_channel){.fd = fd,
                                         .context = context,
                                         .stream_freed = PTHREAD_COND_INITIALIZER,
                                         .mutex = PTHREAD_MUTEX_INITIALIZER,
                                         .write_mutex = PTHREAD_MUTEX_INITIALIZER,
                                         .open_mutex = PTHREAD_MUTEX_INITIALIZER};
    return channel;
}

int wire_connect(int fd, int64_t deadline_ms, void (*on_lost)(void *context), void *context,
                 struct wire_channel **out, struct error *err)
{
    cleanup_close int owned = fd;
    cleanup_frame struct frame *hello = NULL;
    if (read_frame(fd, deadline_ms, &hello, err) < 0)
        return error_wrap(err, "wait for the guest's greeting");
    if (hello->header.type != FRAME_HELLO || number_in(hello) != WIRE_VERSION)
        return error_set(err, ERROR_LOST, "the guest does not speak protocol version %d",
                         WIRE_VERSION);

    cleanup_free struct wire_channel *channel = channel_new(fd, context);
    if (!channel)
        return error_no_memory(err);
    channel->on_lost = on_lost;
    if (thread_start(&channel->reader, reader_main, channel, err) < 0)
        return -1;
    take_fd(&owned);
    *out = TAKE(channel);
    return 0;
}

static void greet_and_read(struct wire_channel *channel, struct error *err)
{
    uint8_t version[4];
    frame_put_u32(version, WIRE_VERSION);
    if (channel_write(channel, &(struct frame_header){.length = 4, .type = FRAME_HELLO}, version,
                      err) == 0)
        read_until_lost(channel, err);
}

int wire_serve(int fd, void (*on_stream)(void *context, struct wire_stream *stream), void *context,
               struct error *err)
{
    /* Never freed: the streams' threads may use it until the process exits. */
    struct wire_channel *channel = channel_new(fd, context);
    if (!channel)
        return error_no_memory(err);
    channel->on_stream = on_stream;
    greet_and_read(channel, err);
    return -1;
}

void wire_serve_out(int fd, void (*on_stream)(void *context, struct wire_stream *stream),
                    void *context)
{
    cleanup_free struct wire_channel *channel = channel_new(fd, context);
    if (!channel)
        return;
    channel->on_stream = on_stream;
    channel->outlived = true;
    struct error why;
    greet_and_read(channel, &why);

    SCOPED_LOCK(&channel->mutex);
    while (channel->unfreed_streams)
        pthread_cond_wait(&channel->stream_freed, &channel->mutex);
}

bool wire_alive(struct wire_channel *channel)
{
    SCOPED_LOCK(&channel->mutex);
    return !channel->lost;
}

void wire_abort(struct wire_channel *channel)
{
    struct error why;
    error_format(&why, ERROR_LOST, "the service took the worker away");
    channel_fail(channel, &why);
}

void wire_close(struct wire_channel *channel)
{
    if (!channel)
        return;
    pthread_mutex_lock(&channel->mutex);
    channel->closing = true;
    pthread_mutex_unlock(&channel->mutex);

    wire_abort(channel);
    pthread_join(channel->reader, NULL);
    close(channel->fd);
    free(channel);
}
