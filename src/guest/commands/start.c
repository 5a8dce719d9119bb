/* Starting a command. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/thread.h"
#include "guest/commands/command.h"
#include "guest/shell.h"

#define THAW_CHECK_MS 5
#define EXEC_PATIENCE_MS 10000

bool workload_is_frozen(struct guest *guest)
{
    SCOPED_LOCK(&guest->workspace.freezer.mutex);
    return guest->workspace.freezer.frozen;
}

static int open_stdin(struct command *command, struct packet_fds *theirs, struct error *err)
{
    int pair[2];
    if (pipe2(pair, O_CLOEXEC) < 0)
        return error_errno(err, "make a pipe");
    close(theirs->fd[STDIN_FILENO]);
    theirs->fd[STDIN_FILENO] = pair[0];
    command->input_fd = pair[1];
    /* `cat /dev/stdin` opens the pipe anew, as another user than the one who made it. */
    if (fchmod(pair[1], 0644) < 0 || fcntl(pair[1], F_SETFL, O_NONBLOCK) < 0)
        return error_errno(err, "prepare a pipe");
    return 0;
}

static int connect_ends(struct command *command, const json_t *request, bool root,
                        struct packet_fds *theirs, struct error *err)
{
    struct process *process = &command->process;
    const json_t *size = json_object_get(request, "terminal");
    if (!size) {
        if (process_connect(process, false, theirs, err) < 0)
            return -1;
        return json_is_true(json_object_get(request, "stdin")) ? open_stdin(command, theirs, err)
                                                               : 0;
    }
    command->terminal = true;
    if (process_connect_terminal(process, size, root, theirs, err) < 0)
        return -1;
    command->input_fd = fcntl(process->output[0], F_DUPFD_CLOEXEC, 0);
    return command->input_fd < 0 ? error_errno(err, "open a terminal") : 0;
}

/* A process that began during a snapshot would run while its files are read. The workload stays
 * frozen for a moment after that, and one that ran then would be taken for having woken itself. */
static int spawn_when_thawed(struct command *command, struct wire_stream *stream,
                             const json_t *request, const struct packet_fds *theirs,
                             const struct spawn_options *options, struct error *err)
{
    struct guest *guest = command->guest;
    struct pollfd closed = {.fd = wire_stream_fd(stream), .events = POLLIN};
    for (;; clock_poll(&closed, 1, clock_now_ms() + THAW_CHECK_MS)) {
        SCOPED_LOCK(&guest->workspace.mutex);
        if (clock_poll(&closed, 1, 0) > 0)
            return error_set(err, ERROR_CANCELLED, "the caller has gone");
        if (!workload_is_frozen(guest))
            return shell_spawn(&guest->spawner, &command->process, theirs,
                               json_object_get(request, "argv"), json_object_get(request, "env"),
                               options, err);
    }
}

/* Returns once the program has been executed, so that no signal or keystroke comes too early. */
static int spawn(struct command *command, struct wire_stream *stream, const json_t *request,
                 struct error *err)
{
    struct spawn_options options = {.root = json_is_true(json_object_get(request, "root")),
                                    .home = json_get_text(request, "home"),
                                    .cwd = json_string_value(json_object_get(request, "cwd")),
                                    .reports = true};
    if (options.root && command->guest->setup.workload.in_pod)
        return error_set(err, ERROR_INVALID,
                         "this service's sandboxes are pods, which have no root; run it as `user`");
    if (options.root && !command->guest->setup.workload.sudo)
        return error_set(err, ERROR_INVALID,
                         "this service's sandboxes have no root; start Berth as root, and see "
                         "what `berth doctor` says of sudo");
    cleanup_fds struct packet_fds theirs = {0};
    cleanup_close int report = -1;
    if (connect_ends(command, request, options.root, &theirs, err) < 0 ||
        packet_pair(&report, &theirs.fd[theirs.count], err) < 0)
        return -1;
    theirs.count++;
    if (spawn_when_thawed(command, stream, request, &theirs, &options, err) < 0)
        return -1;
    packet_fds_close(&theirs);
    command->pid = command->process.pid;

    /* One that is stopped before it gets that far counts as started. */
    if (packet_receive_outcome(report, NULL, clock_now_ms() + EXEC_PATIENCE_MS, err) == 0 ||
        err->kind == ERROR_LOST || err->kind == ERROR_TIMEOUT)
        return 0;
    err->kind = ERROR_INVALID;
    return -1;
}

static int publish(struct command *command, const json_t *request, struct error *err)
{
    const char *tag = json_string_value(json_object_get(request, "tag"));
    cleanup_json json_t *description = json_pack("{s:i, s:s*, s:O}", "pid", command->pid, "tag",
                                                 tag, "config", json_object_get(request, "config"));
    json_append(&command->description, description);
    command->life_ms = json_get_integer(request, "life_ms");
    if (command->description.failed || (tag && !(command->tag = strdup(tag))))
        return error_no_memory(err);

    struct commands *commands = command->guest->commands;
    SCOPED_LOCK(&commands->mutex);
    if (thread_start(NULL, pump_main, command, err) < 0)
        return -1;
    command->users++;
    command->next = commands->all;
    commands->all = command;
    return 0;
}

int command_start(struct guest *guest, struct wire_stream *stream, const json_t *request,
                  struct error *err)
{
    struct command *command;
    struct listener listener;
    if (command_new(guest, &command, err) < 0)
        return -1;
    /* It listens from the first, or it would miss the first output. */
    if (listener_attach(command, &listener, err) < 0) {
        command_discard(command);
        return -1;
    }
    if (spawn(command, stream, request, err) < 0 || publish(command, request, err) < 0) {
        if (command->pid)
            process_signal(&guest->spawner, &command->process, SIGKILL, true);
        listener_detach(command, &listener);
        command_discard(command);
        return -1;
    }
    int result = listener_serve(command, &listener, stream, err);
    listener_detach(command, &listener);
    command_leave(&command);
    return result;
}
