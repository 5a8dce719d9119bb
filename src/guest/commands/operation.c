/* The process operation: its table of actions, and the small ones. */
#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "guest/commands/command.h"

#define KILL_PATIENCE_MS 2000

/* Copies the description of the running command with the lowest pid above *pid. */
static bool describe_next(struct commands *commands, pid_t *pid, struct buf *out)
{
    SCOPED_LOCK(&commands->mutex);
    const struct command *next = NULL;
    for (const struct command *each = commands->all; each; each = each->next)
        if (!each->ending && each->pid > *pid && (!next || each->pid < next->pid))
            next = each;
    if (!next)
        return false;
    *pid = next->pid;
    buf_truncate(out, 0);
    buf_append(out, next->description.data, next->description.length);
    return true;
}

static int list(struct commands *commands, struct wire_stream *stream, struct error *err)
{
    cleanup_buf struct buf text = {0};
    pid_t pid = 0;
    for (int count = 0; count < COMMANDS_MAX && describe_next(commands, &pid, &text); count++)
        if (buf_check(&text, err) < 0 ||
            wire_send(stream, MESSAGE_EVENT, text.data, text.length, NO_DEADLINE, err) < 0)
            return -1;
    return message_send_json(stream, MESSAGE_DONE, json_object(), NO_DEADLINE, err);
}

static int send_signal(struct command *command, struct wire_stream *stream, const json_t *request,
                       struct error *err)
{
    struct commands *commands = command->guest->commands;
    int number = (int)json_get_integer(request, "number");
    {
        SCOPED_LOCK(&commands->mutex);
        if (command_check_running(command, err) < 0)
            return -1;
        command->signalled = number;
        process_signal(&command->guest->spawner, &command->process, number, false);
        command_wake(command);
        /* So that the caller's next look finds it gone. */
        int64_t deadline = clock_now_ms() + KILL_PATIENCE_MS;
        while (number == SIGKILL && !command->ending &&
               clock_cond_wait(&commands->changed, &commands->mutex, deadline))
            continue;
    }
    return message_send_json(stream, MESSAGE_DONE, json_object(), NO_DEADLINE, err);
}

static int resize(struct command *command, struct wire_stream *stream, const json_t *request,
                  struct error *err)
{
    const json_t *size = json_object_get(request, "terminal");
    {
        SCOPED_LOCK(&command->guest->commands->mutex);
        if (command_check_running(command, err) < 0)
            return -1;
        if (size && !command->terminal)
            return error_set(err, ERROR_INTERNAL, "the process has no terminal to resize");
        if (size)
            process_resize_terminal(&command->process, size);
    }
    return message_send_json(stream, MESSAGE_DONE, json_object(), NO_DEADLINE, err);
}

static const struct {
    const char *name;
    command_action *perform;
} actions[] = {
    {"connect", command_connect}, {"input", command_input}, {"close", command_close_input},
    {"signal", send_signal},      {"resize", resize},
};

int guest_process(struct guest *guest, struct wire_stream *stream, json_t *request,
                  struct error *err)
{
    const char *name = json_get_text(request, "action");
    if (strcmp(name, "start") == 0)
        return command_start(guest, stream, request, err);
    if (strcmp(name, "list") == 0)
        return list(guest->commands, stream, err);

    cleanup_command struct command *command = NULL;
    if (command_find(guest->commands, request, &command, err) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_SIZE(actions); i++)
        if (strcmp(actions[i].name, name) == 0)
            return actions[i].perform(command, stream, request, err);
    return error_set(err, ERROR_INTERNAL, "the guest has no action '%s' on a process", name);
}
