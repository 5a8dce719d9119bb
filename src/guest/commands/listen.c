/* Listeners: each has a queue that the pump fills, and that its stream's thread sends. */
#include <string.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "guest/commands/command.h"

/* In a queue, each is followed by its bytes. */
struct piece {
    uint32_t length;
    uint32_t type;
};

int listener_attach(struct command *command, struct listener *listener, struct error *err)
{
    struct commands *commands = command->guest->commands;
    SCOPED_LOCK(&commands->mutex);
    if (commands->listeners >= COMMAND_LISTENERS_MAX)
        return error_set(err, ERROR_BUSY,
                         "at most %d clients can listen to a sandbox's commands at one time",
                         COMMAND_LISTENERS_MAX);
    *listener = (struct listener){.next = command->listeners,
                                  .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    if (listener->wake_fd < 0)
        return error_errno(err, "make an eventfd");
    command->listeners = listener;
    commands->listeners++;
    return 0;
}

void listener_detach(struct command *command, struct listener *listener)
{
    struct commands *commands = command->guest->commands;
    SCOPED_LOCK(&commands->mutex);
    struct listener **link = &command->listeners;
    while (*link != listener)
        link = &(*link)->next;
    *link = listener->next;
    commands->listeners--;
    buf_free(&listener->queue);
    close_fd(&listener->wake_fd);
    command_wake(command);
}

void listeners_give(struct command *command, uint8_t type, const char *data, size_t length)
{
    for (struct listener *each = command->listeners; each; each = each->next) {
        if (each->dropped)
            continue;
        buf_append(&each->queue, &(struct piece){(uint32_t)length, type}, sizeof(struct piece));
        buf_append(&each->queue, data, length);
        if (each->idle)
            eventfd_write(each->wake_fd, 1);
        each->idle = false;
    }
}

static bool is_full(const struct listener *listener)
{
    return listener->queue.length >= COMMAND_BACKLOG_BYTES;
}

bool listeners_pace(struct command *command, int64_t elapsed_ms)
{
    bool somebody_idle = false;
    command->stalled = false;
    for (struct listener *each = command->listeners; each; each = each->next) {
        each->held_up_ms += each->holding_up ? elapsed_ms : 0;
        if (is_full(each) && each->held_up_ms >= COMMAND_HOLD_UP_MS) {
            each->dropped = true;
            buf_free(&each->queue);
        }
        somebody_idle |= each->idle;
        command->stalled |= is_full(each);
    }
    for (struct listener *each = command->listeners; each; each = each->next)
        each->holding_up = somebody_idle && is_full(each);
    return somebody_idle && command->stalled;
}

/* Exchanges the queue for `batch`, which is empty. If there was nothing, *ending is set once
 * nothing more will come. */
static int take_batch(struct command *command, struct listener *listener, struct buf *batch,
                      json_t **ending, struct error *err)
{
    SCOPED_LOCK(&command->guest->commands->mutex);
    if (listener->dropped)
        return error_set(err, ERROR_BUSY,
                         "this client read the output too slowly, and kept another waiting; the "
                         "process goes on, so connect to it again");
    struct buf empty = *batch;
    *batch = listener->queue;
    listener->queue = empty;
    listener->idle = !batch->length;
    if (listener->idle)
        *ending = json_incref(command->ending);
    if (command->stalled)
        command_wake(command);
    return buf_check(batch, err);
}

static int send_batch(struct wire_stream *stream, const struct buf *batch, struct error *err)
{
    struct piece piece;
    for (size_t at = 0; at < batch->length; at += sizeof piece + piece.length) {
        memcpy(&piece, batch->data + at, sizeof piece);
        if (wire_send(stream, (uint8_t)piece.type, batch->data + at + sizeof piece, piece.length,
                      NO_DEADLINE, err) < 0)
            return -1;
    }
    return 0;
}

int listener_serve(struct command *command, struct listener *listener, struct wire_stream *stream,
                   struct error *err)
{
    if (message_send_json(stream, MESSAGE_EVENT, json_pack("{s:i}", "pid", command->pid),
                          NO_DEADLINE, err) < 0)
        return -1;
    for (cleanup_buf struct buf batch = {0};; buf_truncate(&batch, 0)) {
        json_t *ending = NULL;
        if (take_batch(command, listener, &batch, &ending, err) < 0 ||
            send_batch(stream, &batch, err) < 0)
            return -1;
        if (ending)
            return message_send_json(stream, MESSAGE_DONE, ending, NO_DEADLINE, err);

        /* The service says nothing more here, except by closing the stream. */
        struct pollfd fds[] = {{wire_stream_fd(stream), POLLIN, 0}, {listener->wake_fd, POLLIN, 0}};
        eventfd_t ignored;
        clock_poll(fds, ARRAY_SIZE(fds), batch.length ? 0 : NO_DEADLINE);
        if (fds[0].revents)
            return error_set(err, ERROR_CANCELLED, "the listener has gone");
        if (fds[1].revents)
            eventfd_read(listener->wake_fd, &ignored);
    }
}

int command_connect(struct command *command, struct wire_stream *stream, const json_t *request,
                    struct error *err)
{
    (void)request;
    struct listener listener;
    if (listener_attach(command, &listener, err) < 0)
        return -1;
    int result = listener_serve(command, &listener, stream, err);
    listener_detach(command, &listener);
    return result;
}
