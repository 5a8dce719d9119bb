/* The terminal operation: an interactive bash on a pseudo-terminal. */
#include <signal.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/util.h"
#include "guest/guest.h"
#include "guest/shell.h"

#define HANGUP_PATIENCE_MS 1000
#define TYPED_MAX_BYTES MIB
#define TYPED_PATIENCE_MS 5000

struct terminal {
    struct wire_stream *stream;
    struct process process;
    struct buf typed;    /* not yet taken by the terminal */
    int64_t stuck_at_ms; /* unless it takes some before */
};

/* Returns 1 if it passed something on. */
static int pass_output(struct terminal *terminal, struct error *err)
{
    char piece[FRAME_MAX_BYTES];
    ssize_t got = read(terminal->process.output[0], piece, sizeof piece);
    if (got <= 0)
        return 0;
    return wire_send(terminal->stream, MESSAGE_DATA, piece, (size_t)got, NO_DEADLINE, err) < 0 ? -1
                                                                                               : 1;
}

/* Returns 1 if the service hangs up. */
static int take_message(struct terminal *terminal, struct error *err)
{
    cleanup_json json_t *size = NULL;
    cleanup_buf struct buf message = {0};
    int type = wire_receive(terminal->stream, FRAME_MAX_BYTES, &message, NO_DEADLINE, err);
    if (type == MESSAGE_DATA) {
        if (terminal->typed.length < TYPED_MAX_BYTES) {
            buf_append(&terminal->typed, message.data, message.length);
            terminal->stuck_at_ms = clock_now_ms() + TYPED_PATIENCE_MS;
        }
        return buf_check(&terminal->typed, err);
    }
    if (type == MESSAGE_INTERRUPT)
        return 1;
    if (type != MESSAGE_RESIZE || json_parse_object(message.data, message.length, &size, err) < 0)
        return error_set(err, ERROR_LOST, "the terminal was closed");
    process_resize_terminal(&terminal->process, size);
    return 0;
}

static int pump(struct terminal *terminal, struct error *err)
{
    int master = terminal->process.output[0];
    for (bool open = true;;) {
        struct buf *typed = &terminal->typed;
        /* The hangup comes behind the input. So when a great deal is waiting and nobody reads it,
         * we go on in the end, and drop the rest. */
        bool full = typed->length >= TYPED_MAX_BYTES && clock_now_ms() < terminal->stuck_at_ms;
        struct pollfd fds[] = {{open ? master : -1, typed->length ? POLLIN | POLLOUT : POLLIN, 0},
                               {full ? -1 : wire_stream_fd(terminal->stream), POLLIN, 0},
                               {terminal->process.exit_fd, POLLIN, 0}};
        clock_poll(fds, ARRAY_SIZE(fds), full ? terminal->stuck_at_ms : NO_DEADLINE);
        int passed = fds[0].revents || fds[2].revents ? pass_output(terminal, err) : 0;
        int hung_up = passed < 0 ? -1 : fds[1].revents ? take_message(terminal, err) : 0;
        if (hung_up)
            return hung_up;
        for (int rest = 0; fds[2].revents && passed > 0 && rest < 32; rest++)
            passed = pass_output(terminal, err);
        if (fds[2].revents)
            return 0;
        open = open && (passed || !(fds[0].revents & POLLHUP));

        ssize_t taken = fds[0].revents & POLLOUT ? write(master, typed->data, typed->length) : 0;
        if (taken > 0)
            terminal->stuck_at_ms = clock_now_ms() + TYPED_PATIENCE_MS;
        buf_consume(typed, (size_t)MAX(taken, 0));
    }
}

int guest_terminal(struct guest *guest, struct wire_stream *stream, json_t *request,
                   struct error *err)
{
    struct terminal terminal = {.stream = stream, .process = PROCESS_NONE};
    int result = shell_start_interactive(&guest->spawner, request, &terminal.process, err) < 0
                     ? -1
                     : pump(&terminal, err);

    /* Closing it hangs the shell up. */
    close_fd(&terminal.process.output[0]);
    struct pollfd exit = {.fd = terminal.process.exit_fd, .events = POLLIN};
    if (terminal.process.pid && clock_poll(&exit, 1, clock_now_ms() + HANGUP_PATIENCE_MS) == 0) {
        kill(terminal.process.pid, SIGKILL);
        clock_poll(&exit, 1, clock_now_ms() + HANGUP_PATIENCE_MS);
    }
    int status = terminal.process.status;
    process_release(&guest->spawner, &terminal.process);
    buf_free(&terminal.typed);
    if (result < 0)
        return -1;
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    return message_send_json(stream, MESSAGE_DONE, json_pack("{s:i}", "exit_code", code),
                             NO_DEADLINE, err);
}
