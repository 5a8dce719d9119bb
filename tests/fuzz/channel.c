/* What a guest sends after its greeting, to a service that has two streams open. */
#include <semaphore.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/util.h"
#include "fuzz.h"
#include "wire/messages.h"

#define STREAMS 2
#define LIMIT 300

static void put_frame(struct buf *out, struct frame_header header, const char *data)
{
    uint8_t bytes[FRAME_HEADER_BYTES];
    frame_encode(&header, bytes);
    buf_append(out, bytes, sizeof bytes);
    buf_append(out, data, header.length);
}

void fuzz_channel_seed(struct buf *seed)
{
    const char *failure = "{\"kind\":2,\"message\":\"no\"}";
    put_frame(seed, (struct frame_header){2, 1, MESSAGE_STDOUT, FRAME_MORE}, "ab");
    put_frame(seed, (struct frame_header){2, 2, MESSAGE_DONE, 0}, "{}");
    put_frame(seed, (struct frame_header){4, 1, FRAME_CREDIT, 0}, "\0\0\0");
    put_frame(seed, (struct frame_header){1, 1, MESSAGE_STDOUT, 0}, "c");
    put_frame(seed, (struct frame_header){0, 2, FRAME_CLOSE, 0}, "");
    put_frame(seed, (struct frame_header){(uint32_t)strlen(failure), 1, MESSAGE_FAILED, 0},
              failure);
}

/* The bytes of the stream's messages, in the frames before the first that is malformed. */
static void addressed_to(uint32_t stream, struct span input, struct buf *out)
{
    struct error err;
    struct frame_header header;
    for (size_t at = 0; at + FRAME_HEADER_BYTES <= input.length; at += header.length) {
        uint8_t again[FRAME_HEADER_BYTES];
        if (frame_decode((const uint8_t *)input.data + at, &header, &err) < 0)
            return;
        frame_encode(&header, again);
        REQUIRE(memcmp(again, input.data + at, sizeof again) == 0);
        REQUIRE(header.length <= FRAME_MAX_BYTES);
        at += FRAME_HEADER_BYTES;
        if (header.stream == stream && header.type >= FRAME_FIRST_MESSAGE)
            buf_append(out, input.data + at, MIN(header.length, input.length - at));
    }
}

static void drain(struct wire_stream *stream, struct span sent, struct buf *log)
{
    struct error err;
    cleanup_buf struct buf message = {0};
    size_t at = 0;
    for (int type; (type = wire_receive(stream, LIMIT, &message, NO_DEADLINE, &err)) >= 0;) {
        REQUIRE(type >= FRAME_FIRST_MESSAGE && message.length <= MIN(LIMIT, sent.length - at));
        REQUIRE(span_equal(span_of(&message), (struct span){sent.data + at, message.length}));
        at += message.length;
        buf_printf(log, "%d %zu\n", type, message.length);

        REQUIRE(message_refuse(type, &message, &err) < 0);
        REQUIRE(err.kind == ERROR_LOST || err.kind == ERROR_INVALID ||
                err.kind == ERROR_TOO_LARGE || err.kind == ERROR_NOT_FOUND);
    }
    REQUIRE(err.kind == ERROR_LOST);
    buf_puts(log, err.message);
}

static void on_lost(void *lost)
{
    sem_post(lost);
}

static void converse(struct pieces *pieces, struct buf *log)
{
    struct error err;
    const struct span input = pieces->rest;
    int pair[2];
    sem_t lost;
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0 && sem_init(&lost, 0, 0) == 0);
    cleanup_close int guest = pair[1];
    cleanup_buf struct buf hello = {0};
    put_frame(&hello, (struct frame_header){4, 0, FRAME_HELLO, 0}, (char[4]){WIRE_VERSION});
    REQUIRE(write(guest, hello.data, hello.length) > 0);

    struct wire_channel *channel = NULL;
    struct wire_stream *streams[STREAMS] = {0};
    REQUIRE(wire_connect(pair[0], NO_DEADLINE, on_lost, &lost, &channel, &err) == 0);
    for (size_t i = 0; i < STREAMS; i++)
        REQUIRE(message_start(channel, MESSAGE_RUN, json_object(), &streams[i], 0, &err) == 0);
    for (struct span piece; pieces_next(pieces, &piece);)
        if (send(guest, piece.data, piece.length, MSG_NOSIGNAL) < 0)
            break;
    shutdown(guest, SHUT_WR);
    while (sem_wait(&lost) < 0)
        continue;

    for (uint32_t i = 0; i < STREAMS; i++) {
        cleanup_buf struct buf sent = {0};
        addressed_to(i + 1, input, &sent);
        drain(streams[i], span_of(&sent), log);
        wire_stream_close(&streams[i]);
    }
    wire_close(channel);
    sem_destroy(&lost);
}

void fuzz_channel(struct span input)
{
    fuzz_any_split(input, converse);
}
