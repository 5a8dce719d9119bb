/* The thread that sees one command through: its pipes, its life limit and its end. */
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "guest/commands/command.h"

#define QUICK_TICK_MS 100
#define SLOW_TICK_MS 1000
/* As much as a pipe can be made to hold. */
#define LAST_OUTPUT_BYTES MIB

enum watched {
    STDOUT_PIPE,
    STDERR_PIPE,
    STDIN_PIPE,
    EXIT,
    WAKE,
    WATCHED_COUNT
};

struct pump {
    struct command *command;
    struct guest *guest;
    bool at_end[2];
    bool exited;
    int64_t now_ms;
    bool frozen;
    int64_t lived_ms;
    bool expired;
    bool killed_for_age;
};

/* Returns the number of bytes. */
static size_t pass_output(struct pump *pump, enum watched pipe)
{
    struct command *command = pump->command;
    char piece[FRAME_MAX_BYTES];
    ssize_t got = read(command->process.output[pipe], piece, sizeof piece);
    if (got <= 0) {
        pump->at_end[pipe] = got == 0 || errno != EAGAIN;
        return 0;
    }
    uint8_t type = command->terminal ? MESSAGE_DATA : pipe ? MESSAGE_STDERR : MESSAGE_STDOUT;
    SCOPED_LOCK(&pump->guest->commands->mutex);
    listeners_give(command, type, piece, (size_t)got);
    return (size_t)got;
}

/* Returns the time since the last call, unless the sandbox was paused: that counts for nothing. */
static int64_t advance_clock(struct pump *pump)
{
    bool frozen = workload_is_frozen(pump->guest);
    int64_t now = clock_now_ms();
    int64_t elapsed = frozen || pump->frozen ? 0 : now - pump->now_ms;
    pump->now_ms = now;
    pump->frozen = frozen;
    pump->lived_ms += elapsed;
    return elapsed;
}

static void check_age(struct pump *pump)
{
    struct command *command = pump->command;
    if (!command->life_ms || pump->expired || pump->lived_ms < command->life_ms)
        return;
    pump->expired = true;
    pump->killed_for_age = process_signal(&pump->guest->spawner, &command->process, SIGKILL, true);
}

static bool watches_memory(const struct pump *pump)
{
    return !pump->guest->limits.counters.count && !pump->frozen;
}

/* Without a cgroup the sum is ours to watch. The pumps take turns at it. */
static void check_memory(struct pump *pump)
{
    struct commands *commands = pump->guest->commands;
    {
        SCOPED_LOCK(&commands->mutex);
        if (pump->now_ms < commands->memory_checked_ms + QUICK_TICK_MS)
            return;
        commands->memory_checked_ms = pump->now_ms;
    }
    struct limit_watch watch = limit_watch_start(&pump->guest->limits);
    limit_watch_check(&watch);
    if (!watch.out_of_memory)
        return;
    SCOPED_LOCK(&commands->mutex);
    for (struct command *each = commands->all; each; each = each->next)
        each->out_of_memory = true;
    kill(-1, SIGKILL);
}

/* A life limit ticks too, because a pause is noticed only by looking. */
static int64_t next_tick(const struct pump *pump, bool somebody_held_up)
{
    int64_t left = pump->command->life_ms - pump->lived_ms;
    if (pump->frozen)
        return pump->now_ms + SLOW_TICK_MS;
    if (somebody_held_up || watches_memory(pump))
        return pump->now_ms + (left > 0 ? MIN(left, QUICK_TICK_MS) : QUICK_TICK_MS);
    return left > 0 ? pump->now_ms + MIN(left, SLOW_TICK_MS) : NO_DEADLINE;
}

/* As on E2B, a child that holds the pipes keeps the command open, until a signal or the limit. */
static bool is_over(const struct pump *pump)
{
    const struct command *command = pump->command;
    return pump->exited && (command->terminal || command->signalled || pump->expired ||
                            (pump->at_end[STDOUT_PIPE] && pump->at_end[STDERR_PIPE]));
}

/* Says what to wait for, and until when. Returns false if the command is over. */
static bool plan(struct pump *pump, int64_t elapsed_ms, struct pollfd fds[WATCHED_COUNT],
                 int64_t *until_ms)
{
    struct command *command = pump->command;
    SCOPED_LOCK(&pump->guest->commands->mutex);
    input_flush(command);
    *until_ms = next_tick(pump, listeners_pace(command, elapsed_ms));
    for (enum watched pipe = STDOUT_PIPE; pipe <= STDERR_PIPE; pipe++) {
        bool wanted = !pump->at_end[pipe] && !command->stalled;
        fds[pipe] = (struct pollfd){wanted ? command->process.output[pipe] : -1, POLLIN, 0};
    }
    fds[STDIN_PIPE] = (struct pollfd){command->input.length ? command->input_fd : -1, POLLOUT, 0};
    fds[EXIT] = (struct pollfd){pump->exited ? -1 : command->process.exit_fd, POLLIN, 0};
    fds[WAKE] = (struct pollfd){command->wake_fd, POLLIN, 0};
    return !is_over(pump);
}

static void handle(struct pump *pump, const struct pollfd fds[WATCHED_COUNT])
{
    eventfd_t ignored;
    if (fds[WAKE].revents)
        eventfd_read(fds[WAKE].fd, &ignored);
    for (enum watched pipe = STDOUT_PIPE; pipe <= STDERR_PIPE; pipe++)
        if (fds[pipe].revents)
            pass_output(pump, pipe);
    pump->exited |= fds[EXIT].revents != 0;
    /* A terminal that nobody has open stays full, where a pipe would fail the write. */
    if (fds[STDIN_PIPE].revents & POLLHUP) {
        SCOPED_LOCK(&pump->guest->commands->mutex);
        input_end(pump->command);
    }
}

static void explain_kill(const struct pump *pump, struct buf *why)
{
    struct command *command = pump->command;
    if (pump->killed_for_age) {
        buf_printf(why, "it ran for longer than its timeout of %g s",
                   (double)command->life_ms / 1000);
        return;
    }
    if (pump->guest->limits.counters.count)
        limit_watch_check(&command->limits);
    SCOPED_LOCK(&pump->guest->commands->mutex);
    if (command->signalled != SIGKILL && (command->limits.out_of_memory || command->out_of_memory))
        limit_watch_explain_memory(&command->limits, why);
}

static json_t *ending_of(const struct pump *pump)
{
    int status = pump->command->process.status;
    bool exited = WIFEXITED(status);
    int number = exited ? WEXITSTATUS(status) : WTERMSIG(status);
    cleanup_buf struct buf why = {0};
    /* A shell passes its child's death on as an exit code. */
    if (number == (exited ? 128 + SIGKILL : SIGKILL))
        explain_kill(pump, &why);
    return json_pack("{s:i, s:s*}", exited ? "exit_code" : "signal", number, "why", why.data);
}

void *pump_main(void *argument)
{
    cleanup_command struct command *command = argument;
    struct pump pump = {.command = command,
                        .guest = command->guest,
                        .at_end[STDERR_PIPE] = command->terminal,
                        .now_ms = clock_now_ms()};
    for (;;) {
        struct pollfd fds[WATCHED_COUNT];
        int64_t until_ms;
        int64_t elapsed_ms = advance_clock(&pump);
        check_age(&pump);
        if (watches_memory(&pump) && pump.lived_ms >= QUICK_TICK_MS)
            check_memory(&pump);
        if (!plan(&pump, elapsed_ms, fds, &until_ms))
            break;
        clock_poll(fds, WATCHED_COUNT, until_ms);
        handle(&pump, fds);
    }

    for (enum watched pipe = STDOUT_PIPE; pipe <= STDERR_PIPE; pipe++)
        for (size_t total = 0, got = 1; got && !pump.at_end[pipe] && total < LAST_OUTPUT_BYTES;)
            total += got = pass_output(&pump, pipe);
    /* Closing a terminal hangs up those who still have it. */
    if (!command->terminal)
        process_drop_late_output(&command->process);
    command_end(command, ending_of(&pump));
    return NULL;
}
