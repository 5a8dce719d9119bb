/* A command's input: taken from the service a request at a time, and held until it is read. */
#include "base/clock.h"
#include "guest/commands/command.h"

#define CALLER_CHECK_MS 100

static size_t unread_bytes(const struct command *command)
{
    return command->input.length - command->input_written;
}

void input_end(struct command *command)
{
    struct commands *commands = command->guest->commands;
    commands->input_bytes -= unread_bytes(command);
    command->input_written = 0;
    buf_free(&command->input);
    close_fd(&command->input_fd);
    pthread_cond_broadcast(&commands->changed);
}

void input_flush(struct command *command)
{
    struct commands *commands = command->guest->commands;
    size_t unread = unread_bytes(command);
    ssize_t taken =
        unread ? write(command->input_fd, command->input.data + command->input_written, unread) : 0;
    if (taken > 0) {
        command->input_written += (size_t)taken;
        commands->input_bytes -= (size_t)taken;
        pthread_cond_broadcast(&commands->changed);
    }
    if (!unread_bytes(command)) {
        buf_free(&command->input);
        command->input_written = 0;
    }
    bool finished = command->input_closing && !command->input.length && !command->input_promised;
    if ((taken < 0 && errno != EAGAIN) || (finished && command->input_fd >= 0))
        input_end(command);
}

/* E2B answers "internal" to these, and so does the service for this kind. */
static int check_kind(const struct command *command, bool terminal, struct error *err)
{
    if (command_check_running(command, err) < 0)
        return -1;
    if (terminal != command->terminal)
        return error_set(err, ERROR_INTERNAL,
                         terminal ? "the process has no terminal; send its input as stdin"
                                  : "the process has a terminal and no stdin; send its input as "
                                    "pty, and end it with Ctrl+D");
    return 0;
}

static int refuse_closed(struct error *err)
{
    return error_set(err, ERROR_INTERNAL,
                     "the process's stdin is closed, or it was not started with stdin: true");
}

static int await_room(struct command *command, struct wire_stream *stream, bool terminal,
                      struct error *err)
{
    struct commands *commands = command->guest->commands;
    for (;;) {
        if (check_kind(command, terminal, err) < 0)
            return -1;
        if (command->input_fd < 0 || command->input_closing)
            return refuse_closed(err);
        if (unread_bytes(command) + command->input_promised < COMMAND_INPUT_FULL_BYTES)
            return 0;
        if (clock_poll(&(struct pollfd){wire_stream_fd(stream), POLLIN, 0}, 1, 0) > 0)
            return error_set(err, ERROR_CANCELLED, "the writer has gone");
        if (commands->writers >= COMMAND_WRITERS_MAX)
            return error_set(err, ERROR_BUSY,
                             "the process is not reading, and %d calls already wait to send input",
                             COMMAND_WRITERS_MAX);
        commands->writers++;
        clock_cond_wait(&commands->changed, &commands->mutex, clock_now_ms() + CALLER_CHECK_MS);
        commands->writers--;
    }
}

static int promise_room(struct command *command, struct wire_stream *stream, bool terminal,
                        size_t bytes, struct error *err)
{
    struct commands *commands = command->guest->commands;
    SCOPED_LOCK(&commands->mutex);
    if (await_room(command, stream, terminal, err) < 0)
        return -1;
    /* A little always fits, so that processes that do not read cannot silence one that does. */
    bool little = !unread_bytes(command) && !command->input_promised && bytes <= FRAME_MAX_BYTES;
    if (!little && commands->input_bytes + bytes > COMMAND_INPUT_TOTAL_BYTES)
        return error_set(err, ERROR_BUSY, "a sandbox holds at most %zu MiB of unread input",
                         COMMAND_INPUT_TOTAL_BYTES / MIB);
    command->input_promised += bytes;
    commands->input_bytes += bytes;
    return 0;
}

/* Puts `data` in the room of `promised` bytes, or with NULL gives the room back. */
static int fill_room(struct command *command, size_t promised, const struct buf *data,
                     struct error *err)
{
    struct commands *commands = command->guest->commands;
    SCOPED_LOCK(&commands->mutex);
    command->input_promised -= promised;
    commands->input_bytes -= promised;
    command_wake(command);
    if (!data || command_check_running(command, err) < 0)
        return -1;
    if (command->input_fd < 0)
        return refuse_closed(err);
    buf_consume(&command->input, command->input_written);
    command->input_written = 0;
    buf_append(&command->input, data->data, data->length);
    if (buf_check(&command->input, err) < 0)
        return -1;
    commands->input_bytes += data->length;
    return 0;
}

int command_input(struct command *command, struct wire_stream *stream, const json_t *request,
                  struct error *err)
{
    size_t bytes = (size_t)json_get_integer(request, "bytes");
    bool terminal = json_is_true(json_object_get(request, "terminal"));
    if (promise_room(command, stream, terminal, bytes, err) < 0)
        return -1;
    cleanup_buf struct buf data = {0};
    bool arrived = message_send_json(stream, MESSAGE_EVENT, json_object(), NO_DEADLINE, err) == 0 &&
                   message_expect(stream, MESSAGE_DATA, bytes, &data, NULL, NO_DEADLINE, err) == 0;
    if (fill_room(command, bytes, arrived ? &data : NULL, err) < 0)
        return -1;
    return message_send_json(stream, MESSAGE_DONE, json_object(), NO_DEADLINE, err);
}

int command_close_input(struct command *command, struct wire_stream *stream, const json_t *request,
                        struct error *err)
{
    (void)request;
    {
        SCOPED_LOCK(&command->guest->commands->mutex);
        if (check_kind(command, false, err) < 0)
            return -1;
        command->input_closing = true;
        command_wake(command);
    }
    return message_send_json(stream, MESSAGE_DONE, json_object(), NO_DEADLINE, err);
}
