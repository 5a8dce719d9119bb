/* Lines on standard input and output. */
#include "cli/mcp/lines.h"

#include <limits.h>
#include <string.h>

#include "base/clock.h"
#include "base/util.h"
#include "cli/interrupt.h"

#define READ_BYTES (64 * KIB)
/* After a signal, for a client that has stopped reading. */
#define WRITE_PATIENCE_MS 1000

int lines_fill(struct line_reader *reader, struct error *err)
{
    buf_consume(&reader->text, reader->start);
    reader->looked -= reader->start;
    reader->start = 0;
    char *room = buf_reserve(&reader->text, READ_BYTES);
    if (!room)
        return error_no_memory(err);
    ssize_t got = read(STDIN_FILENO, room, READ_BYTES);
    if (got < 0 && (errno == EINTR || errno == EAGAIN))
        return 0;
    /* Some clients give us a socket. */
    if (got < 0 && errno != ECONNRESET)
        return error_errno(err, "read standard input");
    buf_grow(&reader->text, (size_t)MAX(got, 0));
    reader->at_end = got <= 0;
    return 0;
}

enum line_kind lines_next(struct line_reader *reader, struct span *line)
{
    const char *text = buf_text(&reader->text);
    size_t length = reader->text.length;
    while (reader->start < length) {
        const char *newline = memchr(text + reader->looked, '\n', length - reader->looked);
        size_t end = newline ? (size_t)(newline - text) : length;
        *line = (struct span){text + reader->start, end - reader->start};
        reader->looked = newline ? end + 1 : end;
        bool too_long = line->length > reader->max_bytes;
        bool is_rest = reader->skipping;
        if (!newline && !too_long && !is_rest && !reader->at_end)
            break;
        reader->start = reader->looked;
        reader->skipping = !newline;
        if (!is_rest)
            return too_long ? LINE_TOO_LONG : LINE_WHOLE;
    }
    return LINE_NONE;
}

static bool await_room(void)
{
    struct pollfd fds[] = {{STDOUT_FILENO, POLLOUT, 0}, {interrupt_fd(), POLLIN, 0}};
    clock_poll(fds, ARRAY_SIZE(fds), NO_DEADLINE);
    return fds[0].revents || clock_poll(fds, 1, clock_now_ms() + WRITE_PATIENCE_MS) > 0;
}

void lines_write(struct line_writer *writer, struct span json)
{
    SCOPED_LOCK(&writer->mutex);
    /* No more than poll has promised room for, or a signal could not end the wait. */
    char piece[PIPE_BUF];
    for (size_t at = 0; at <= json.length && !writer->broken;) {
        size_t size = MIN(sizeof piece, json.length + 1 - at);
        for (size_t i = 0; i < size; i++) {
            if (at + i == json.length)
                piece[i] = '\n';
            else if (json.data[at + i] == '\n' || json.data[at + i] == '\r')
                piece[i] = ' '; /* in JSON it can only be white space */
            else
                piece[i] = json.data[at + i];
        }
        bool has_room = await_room();
        ssize_t written = has_room ? write(STDOUT_FILENO, piece, size) : 0;
        if (!has_room || (written < 0 && errno != EINTR && errno != EAGAIN))
            writer->broken = true;
        at += (size_t)MAX(written, 0);
    }
}
