/* Bodies that are read as they arrive: Connect's and a terminal's frames, forms and event streams.
 * However they are split they give the same, and only so much of them is held. */
#include <inttypes.h>
#include <string.h>

#include "base/cursor.h"
#include "fuzz.h"
#include "http/connect.h"
#include "http/sse.h"
#include "sandbox/terminal.h"
#include "server/e2b/files/multipart.h"

#define LIMIT 200
#define CONNECT_HEAD_BYTES 5
#define TERMINAL_HEAD_BYTES 3

void fuzz_connect_seed(struct buf *seed)
{
    cleanup_json json_t *message = json_pack("{s:[i, s, f, n]}", "a", 1, "\xc3\xa9\n", 0.5);
    cleanup_json json_t *end =
        json_pack("{s:o}", "error", connect_describe(&(struct error){ERROR_BUSY, 0, "later"}));
    connect_put_frame(seed, CONNECT_MESSAGE, message);
    connect_put_frame(seed, CONNECT_END, end);
}

static int take_frames(struct buf *pending, struct buf *log, struct error *err)
{
    for (;;) {
        cleanup_json json_t *message = NULL, *again = NULL;
        cleanup_buf struct buf frame = {0};
        int kind = connect_take_frame(pending, LIMIT, &message, err);
        if (kind <= CONNECT_INCOMPLETE)
            return kind;
        connect_put_frame(&frame, (enum connect_frame)kind, message);
        buf_append(log, frame.data, frame.length);
        REQUIRE(connect_take_frame(&frame, SIZE_MAX, &again, err) == kind && !frame.length);
        REQUIRE(json_is_object(message) && json_object_size(message) == json_object_size(again));
    }
}

static void read_connect(struct pieces *pieces, struct buf *log)
{
    struct error err;
    cleanup_buf struct buf pending = {0};
    for (struct span piece; pieces_next(pieces, &piece);) {
        buf_append(&pending, piece.data, piece.length);
        if (take_frames(&pending, log, &err) < 0) {
            REQUIRE(err.kind == ERROR_INVALID || err.kind == ERROR_TOO_LARGE);
            buf_puts(log, err.message);
            return;
        }
        REQUIRE(pending.length < CONNECT_HEAD_BYTES + LIMIT);
    }
}

void fuzz_connect(struct span input)
{
    fuzz_any_split(input, read_connect);
}

void fuzz_terminal_seed(struct buf *seed)
{
    static const char done[] = "{\"exit_code\":0}";
    terminal_put_frames(seed, TERMINAL_DATA, "ls\r", 3);
    terminal_put_frames(seed, TERMINAL_RESIZE, (const char[]){24, 0, 80, 0}, 4);
    buf_put_number(seed, TERMINAL_DATA, TERMINAL_HEAD_BYTES); /* an empty one */
    terminal_put_frames(seed, TERMINAL_DONE, done, sizeof done - 1);
}

/* Writes the frames out again, and then what is left. */
static void read_terminal(struct pieces *pieces, struct buf *log)
{
    cleanup_buf struct buf pending = {0}, payload = {0};
    for (struct span piece; pieces_next(pieces, &piece);) {
        buf_append(&pending, piece.data, piece.length);
        for (int type; (type = terminal_take_frame(&pending, &payload)) >= 0;) {
            buf_put_number(log, (uint64_t)type, 1);
            buf_put_number(log, payload.length, 2);
            buf_append(log, payload.data, payload.length);
        }
        /* No whole frame is held back. */
        const unsigned char *head = (const unsigned char *)buf_text(&pending);
        REQUIRE(pending.length < TERMINAL_HEAD_BYTES ||
                pending.length - TERMINAL_HEAD_BYTES < head[1] + head[2] * 256U);
    }
    buf_append(log, pending.data, pending.length);
}

/* Repeated to about a frame's limit, on either side of it. */
static void check_long_output(struct span input)
{
    cleanup_buf struct buf output = {0}, frames = {0}, payload = {0}, again = {0};
    size_t length = TERMINAL_FRAME_MAX - 2 + input.length % 5;
    buf_append(&output, input.data, input.length);
    while (output.length < length) {
        cleanup_buf struct buf copy = fuzz_text(span_of(&output));
        buf_append(&output, copy.data, copy.length);
    }
    terminal_put_frames(&frames, TERMINAL_DATA, output.data, length);
    while (terminal_take_frame(&frames, &payload) == TERMINAL_DATA)
        buf_append(&again, payload.data, payload.length);
    REQUIRE(!frames.length && span_equal(span_of(&again), (struct span){output.data, length}));
}

void fuzz_terminal(struct span input)
{
    cleanup_buf struct buf again = {0};
    read_terminal(&(struct pieces){.rest = input}, &again);
    REQUIRE(span_equal(input, span_of(&again)));
    fuzz_any_split(input, read_terminal);
    if (input.length % 8 == 1) /* It is slow. */
        check_long_output(input);
}

struct form {
    struct buf *log;
    bool in_part;
};

static int begin_part(void *context, const char *name, const char *filename, struct error *err)
{
    struct form *form = context;
    REQUIRE(!form->in_part);
    form->in_part = true;
    buf_printf(form->log, "<%s|%s>", name, filename);
    return buf_check(form->log, err);
}

static int add_to_part(void *context, const char *data, size_t size, struct error *err)
{
    struct form *form = context;
    REQUIRE(form->in_part);
    buf_append(form->log, data, size);
    return buf_check(form->log, err);
}

static int end_part(void *context, struct error *err)
{
    int result = add_to_part(context, "$", 1, err);
    ((struct form *)context)->in_part = false;
    return result;
}

/* The input's first line is the Content-Type. */
static void read_form(struct pieces *pieces, struct buf *log)
{
    struct error err;
    cleanup_buf struct buf type = {0};
    while (pieces->rest.length && *pieces->rest.data != '\n') {
        buf_append(&type, pieces->rest.data++, 1);
        pieces->rest.length--;
    }
    struct form form = {log, false};
    const struct multipart_sink sink = {begin_part, add_to_part, end_part, &form};
    cleanup_multipart struct multipart parser = {0};
    int result = multipart_start(&parser, buf_text(&type), &sink, &err);
    for (struct span piece; result == 0 && pieces_next(pieces, &piece);) {
        result = multipart_feed(&parser, piece.data, piece.length, &err);
        REQUIRE(result < 0 || parser.pending.length <= MULTIPART_HEAD_MAX_BYTES);
    }
    if (result < 0 || multipart_finish(&parser, &err) < 0)
        buf_printf(log, "!%s", err.message);
    else
        REQUIRE(!form.in_part);
}

void fuzz_multipart(struct span input)
{
    fuzz_any_split(input, read_form);
}

static int note_event(void *log, const char *type, const struct buf *data, struct error *err)
{
    REQUIRE(data->length <= LIMIT && !memchr(buf_text(data), '\r', data->length));
    REQUIRE(strlen(type) <= LIMIT && !strpbrk(type, "\r\n"));
    buf_put_string(log, type);
    buf_put_block(log, buf_text(data), data->length);
    return buf_check(log, err);
}

static void read_events(struct pieces *pieces, struct buf *log)
{
    struct error err;
    cleanup_sse_reader struct sse_reader reader = {.limit = LIMIT};
    int result = 0;
    for (struct span piece; result == 0 && pieces_next(pieces, &piece);) {
        result = sse_feed(&reader, piece.data, piece.length, note_event, log, &err);
        REQUIRE(reader.line.length + reader.data.length <= LIMIT);
    }
    /* It goes into a header. */
    REQUIRE(strcspn(buf_text(&reader.last_id), "\r\n") == reader.last_id.length);
    REQUIRE(reader.retry_ms >= 0 && (result == 0 || err.kind == ERROR_TOO_LARGE));
    buf_printf(log, "%d %" PRId64 " %s", result, reader.retry_ms, buf_text(&reader.last_id));
}

void fuzz_events(struct span input)
{
    fuzz_any_split(input, read_events);
}
