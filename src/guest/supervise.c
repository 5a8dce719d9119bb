/* The loop that watches a running cell or command. */
#include "guest/supervise.h"

#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/util.h"
#include "wire/contexts.h"
#include "wire/tool_calls.h"

#define LIMIT_CHECK_MS 100
#define KILL_PATIENCE_MS 5000
#define DONE_LINE_MAX MIB

enum watched {
    STDOUT_PIPE,
    STDERR_PIPE,
    CONTROL,
    EXIT,
    SERVICE,
    WATCHED_COUNT
};

static void signal_group(const struct supervision *run, int number)
{
    /* Just after the fork, the process may not have its own group yet. */
    if (kill(-run->process->pid, number) < 0 && !run->exited)
        kill(run->process->pid, number);
}

static void interrupt(struct supervision *run, enum stop_reason reason)
{
    if (run->stopped)
        return;
    run->stopped = reason;
    run->deadline_ms = clock_now_ms() + INTERRUPT_GRACE_MS;
    signal_group(run, SIGINT);
}

/* Besides the answers to tool calls, the service's only word here is INTERRUPT. A closed stream
 * means the same, but is in a hurry: a snapshot may be waiting for the kernel. */
static void heed_service(struct supervision *run)
{
    cleanup_buf struct buf message = {0};
    struct error ignored;
    if (run->tool_calls && wire_receive(run->stream, TOOL_ANSWER_PIECE_BYTES, &message, NO_DEADLINE,
                                        &ignored) == MESSAGE_DATA) {
        buf_append(&run->to_kernel, message.data, message.length);
        run->holds_piece = true;
        return;
    }
    bool patient = run->evictions && !run->stopped &&
                   wire_receive(run->stream, 0, &message, NO_DEADLINE, &ignored) >= 0;
    interrupt(run, STOP_INTERRUPT);
    run->reminders = patient ? CONTEXT_INTERRUPTS : 0;
    run->deadline_ms =
        clock_now_ms() + (patient ? CONTEXT_INTERRUPT_INTERVAL_MS : INTERRUPT_GRACE_MS);
}

static void kill_group(struct supervision *run)
{
    run->reminders = 0;
    run->killed = true;
    run->deadline_ms = clock_now_ms() + KILL_PATIENCE_MS;
    signal_group(run, SIGKILL);
}

/* Bash heeds SIGINT only when its command has ended, and a command that it was just starting misses
 * the signal. So the shell, which holds the variables, gets one more grace without its commands. */
static void kill_commands(struct supervision *run)
{
    run->commands_killed = true;
    run->deadline_ms = clock_now_ms() + INTERRUPT_GRACE_MS;
    cleanup_dir DIR *proc = opendir("/proc");
    for (const struct dirent *entry; proc && (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 1 && pid != run->process->pid && getpgid(pid) == run->process->pid)
            kill(pid, SIGKILL);
    }
}

static void check_limits(struct supervision *run)
{
    limit_watch_check(&run->limits);
    if (run->limits.out_of_memory && run->stopped != STOP_MEMORY) {
        /* The OOM killer takes one process. Its siblings would mostly wait for it for ever. */
        run->stopped = STOP_MEMORY;
        kill(-1, SIGKILL);
        kill_group(run);
    }
}

static void check_evictions(struct supervision *run)
{
    if (run->evictions && *run->evictions && !run->killed) {
        run->stopped = STOP_EVICTION;
        kill_group(run);
    }
}

static void pass_deadline(struct supervision *run)
{
    if (!run->stopped) {
        interrupt(run, STOP_TIMEOUT);
    } else if (run->reminders && --run->reminders) {
        run->deadline_ms = clock_now_ms() + CONTEXT_INTERRUPT_INTERVAL_MS;
        signal_group(run, SIGINT);
    } else if (run->is_shell_kernel && !run->commands_killed) {
        kill_commands(run);
    } else {
        kill_group(run);
    }
}

static int drain_output(struct supervision *run, struct error *err)
{
    for (int i = 0; i < 2; i++)
        if (capture_drain(&run->output[i], run->process->output[i], err) < 0)
            return -1;
    return 0;
}

static const char *after_word(const struct buf *line, const char *word)
{
    return strncmp(buf_text(line), word, strlen(word)) == 0 ? line->data + strlen(word) : NULL;
}

/* A kernel keeps to these bounds, so nobody waits for a call that is dropped here. */
static int pass_call_on(struct supervision *run, const char *call, size_t length, struct error *err)
{
    if (run->tool_calls == run->tool_calls_max || run->stopped || run->line_too_long ||
        length > TOOL_CALL_MAX_BYTES)
        return 0;
    run->tool_calls++;
    return wire_send(run->stream, MESSAGE_EVENT, call, length, NO_DEADLINE, err);
}

static int acknowledge_piece(struct supervision *run, struct error *err)
{
    if (!run->holds_piece || run->request_sent < run->to_kernel.length)
        return 0;
    if (buf_check(&run->to_kernel, err) < 0)
        return -1;
    buf_truncate(&run->to_kernel, 0);
    run->request_sent = 0;
    run->holds_piece = false;
    return wire_send(run->stream, MESSAGE_DATA, NULL, 0, NO_DEADLINE, err);
}

static int handle_line(struct supervision *run, struct error *err)
{
    const char *end = buf_text(&run->line) + run->line.length;
    const char *body = after_word(&run->line, "done ");
    if (body) {
        struct error ignored;
        if (run->line_too_long || run->line.length > DONE_LINE_MAX ||
            json_parse_object(body, (size_t)(end - body), &run->answer, &ignored) < 0)
            kill_group(run);
        return 0;
    }
    if ((body = after_word(&run->line, "call ")))
        return pass_call_on(run, body, (size_t)(end - body), err);
    if (!(body = after_word(&run->line, "result ")))
        return 0;

    size_t length = (size_t)(end - body);
    if (!run->stream || run->line_too_long || length > run->result_room ||
        run->results_sent == MESSAGE_MAX_RESULTS) {
        run->results_dropped++;
        return 0;
    }
    run->result_room -= length;
    run->results_sent++;
    /* What was printed before the result goes out before it. */
    if (drain_output(run, err) < 0)
        return -1;
    return wire_send(run->stream, MESSAGE_RESULT, body, length, NO_DEADLINE, err);
}

/* If the kernel has died, its exit will say how. After any other failure it lives on unheard, and
 * the cell would wait until its time was up. */
static bool control_failed(ssize_t result)
{
    return result < 0 && errno != EAGAIN && errno != EPIPE && errno != ECONNRESET;
}

/* Returns 1 if there may be more to read. */
static int read_control(struct supervision *run, struct error *err)
{
    char chunk[FRAME_MAX_BYTES];
    ssize_t got = read(run->process->control, chunk, sizeof chunk);
    if (control_failed(got))
        return error_errno(err, "read from the kernel");
    run->control_closed = got == 0 || (got < 0 && errno != EAGAIN);

    for (const char *at = chunk; at < chunk + got && !run->answer;) {
        const char *newline = memchr(at, '\n', (size_t)(chunk + got - at));
        const char *end = newline ? newline : chunk + got;
        run->line_too_long |= run->line.length > run->result_room + DONE_LINE_MAX;
        if (!run->line_too_long)
            buf_append(&run->line, at, (size_t)(end - at));
        if (!newline)
            break;
        if (buf_check(&run->line, err) < 0 || handle_line(run, err) < 0)
            return -1;
        buf_truncate(&run->line, 0);
        run->line_too_long = false;
        at = newline + 1;
    }
    return got == (ssize_t)sizeof chunk && !run->answer;
}

static int write_control(struct supervision *run, struct error *err)
{
    ssize_t sent = send(run->process->control, run->to_kernel.data + run->request_sent,
                        run->to_kernel.length - run->request_sent, MSG_NOSIGNAL);
    if (control_failed(sent))
        return error_errno(err, "write to the kernel");
    if (sent >= 0)
        run->request_sent += (size_t)sent;
    else if (errno != EAGAIN)
        run->request_sent = run->to_kernel.length;
    return 0;
}

static int await_events(struct supervision *run, int64_t until_ms, struct error *err)
{
    const struct process *process = run->process;
    bool sending = run->request_sent < run->to_kernel.length;
    bool listening = run->stream && (!run->stopped || run->reminders);
    struct pollfd fds[WATCHED_COUNT] = {
        [STDOUT_PIPE] = {run->output[0].at_end ? -1 : process->output[0], POLLIN, 0},
        [STDERR_PIPE] = {run->output[1].at_end ? -1 : process->output[1], POLLIN, 0},
        [CONTROL] = {run->control_closed ? -1 : process->control,
                     sending ? POLLIN | POLLOUT : POLLIN, 0},
        [EXIT] = {process->exit_fd, POLLIN, 0},
        [SERVICE] = {listening ? wire_stream_fd(run->stream) : -1, POLLIN, 0},
    };
    if (clock_poll(fds, WATCHED_COUNT, until_ms) < 0)
        return error_errno(err, "poll");

    for (int i = STDOUT_PIPE; i <= STDERR_PIPE; i++)
        if (fds[i].revents && capture_drain(&run->output[i], fds[i].fd, err) < 0)
            return -1;
    if (fds[CONTROL].revents & POLLOUT && write_control(run, err) < 0)
        return -1;
    int more = fds[CONTROL].revents & ~POLLOUT ? read_control(run, err) : 0;
    /* A kernel's last words may still be on their way when it exits. */
    run->exited = fds[EXIT].revents && (!more || run->killed);
    if (fds[SERVICE].revents)
        heed_service(run);
    return more < 0 ? -1 : acknowledge_piece(run, err);
}

int supervise(struct supervision *run, struct error *err)
{
    int64_t next_check = clock_now_ms() + LIMIT_CHECK_MS;
    while (!run->answer && !run->exited) {
        int64_t now = clock_now_ms();
        if (now >= next_check) {
            check_limits(run);
            check_evictions(run);
            next_check = now + LIMIT_CHECK_MS;
        }
        if (now >= run->deadline_ms && run->killed)
            break;
        if (now >= run->deadline_ms)
            pass_deadline(run);
        if (await_events(run, MIN(next_check, run->deadline_ms), err) < 0)
            return -1;
    }

    check_limits(run);
    /* A shell's background jobs ignore SIGINT. */
    if (run->stopped && run->exited)
        signal_group(run, SIGKILL);
    if (drain_output(run, err) < 0 || capture_finish(&run->output[0], err) < 0)
        return -1;
    return capture_finish(&run->output[1], err);
}

void supervision_free(struct supervision *run)
{
    buf_free(&run->to_kernel);
    buf_free(&run->line);
    capture_free(&run->output[0]);
    capture_free(&run->output[1]);
    json_decref(run->answer);
}
