/* The table of commands: those that run, and the results of the last that ended. */
#include <string.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "guest/commands/command.h"

struct commands *commands_new(void)
{
    struct commands *commands = calloc(1, sizeof *commands);
    if (commands) {
        pthread_mutex_init(&commands->mutex, NULL);
        clock_cond_init(&commands->changed);
    }
    return commands;
}

int command_new(struct guest *guest, struct command **out, struct error *err)
{
    struct commands *commands = guest->commands;
    SCOPED_LOCK(&commands->mutex);
    if (commands->running >= COMMANDS_MAX)
        return error_set(err, ERROR_BUSY, "a sandbox runs at most %d commands at one time",
                         COMMANDS_MAX);
    cleanup_close int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wake_fd < 0)
        return error_errno(err, "make an eventfd");
    if (!(*out = malloc(sizeof **out)))
        return error_no_memory(err);
    **out = (struct command){.guest = guest,
                             .limits = limit_watch_start(&guest->limits),
                             .users = 1,
                             .process = PROCESS_NONE,
                             .wake_fd = take_fd(&wake_fd),
                             .input_fd = -1};
    commands->running++;
    return 0;
}

/* Lets go of all but its name and its result. */
static void retire(struct command *command)
{
    input_end(command);
    process_release(&command->guest->spawner, &command->process);
    close_fd(&command->wake_fd);
    buf_free(&command->description);
    command->guest->commands->running--;
}

static void command_free(struct command *command)
{
    json_decref(command->ending);
    free(command->tag);
    free(command);
}

void command_discard(struct command *command)
{
    SCOPED_LOCK(&command->guest->commands->mutex);
    retire(command);
    command_free(command);
}

int command_find(struct commands *commands, const json_t *selector, struct command **out,
                 struct error *err)
{
    const char *tag = json_string_value(json_object_get(selector, "tag"));
    int64_t pid = json_get_integer(selector, "pid");
    struct command *found = NULL;
    SCOPED_LOCK(&commands->mutex);
    for (struct command *each = commands->all; each; each = each->next) {
        bool matches = tag ? each->tag && strcmp(each->tag, tag) == 0 : each->pid == pid;
        if (matches && (!found || (found->ending && !each->ending)))
            found = each;
    }
    if (!found && tag)
        return error_set(err, ERROR_NOT_FOUND, "no process has the tag '%s'", tag);
    if (!found)
        return error_set(err, ERROR_NOT_FOUND, "no process was started with the pid %lld",
                         (long long)pid);
    found->users++;
    *out = found;
    return 0;
}

void command_leave(struct command **command)
{
    if (!*command)
        return;
    SCOPED_LOCK(&(*command)->guest->commands->mutex);
    TAKE(*command)->users--;
}

/* Puts `command` first, and forgets the oldest results. */
static void file_result(struct commands *commands, struct command *command)
{
    size_t kept = 1;
    for (struct command **link = &commands->all, *each; (each = *link);) {
        bool stale =
            each != command && each->ending && ++kept > COMMAND_RESULTS_KEPT && !each->users;
        if (each == command || stale)
            *link = each->next;
        else
            link = &each->next;
        if (stale)
            command_free(each);
    }
    command->next = commands->all;
    commands->all = command;
}

void command_end(struct command *command, json_t *ending)
{
    struct commands *commands = command->guest->commands;
    SCOPED_LOCK(&commands->mutex);
    command->ending = ending ? ending : json_null();
    retire(command);
    file_result(commands, command);
    for (const struct listener *each = command->listeners; each; each = each->next)
        eventfd_write(each->wake_fd, 1);
    pthread_cond_broadcast(&commands->changed);
}

void command_wake(const struct command *command)
{
    if (!command->ending)
        eventfd_write(command->wake_fd, 1);
}

int command_check_running(const struct command *command, struct error *err)
{
    if (command->ending)
        return error_set(err, ERROR_NOT_FOUND, "the process with the pid %d has ended",
                         command->pid);
    return 0;
}
