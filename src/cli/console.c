/* The user's end of a terminal. */
#include "cli/console.h"

#include <limits.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>

#include "base/clock.h"
#include "base/percent.h"
#include "base/util.h"
#include "cli/interrupt.h"
#include "sandbox/terminal.h"

#define END_OF_INPUT "\004"
#define END_OF_INPUT_EVERY_MS 200

struct console {
    struct http_client *tunnel;
    struct buf *received;
    struct buf to_send;
    struct buf to_show;
    int window_signals;
    bool is_terminal;
    struct termios before;
    bool in_mid_line;
    int64_t next_end_ms; /* NO_DEADLINE until the input has ended */
};

static struct winsize window_size(void)
{
    struct winsize size;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col)
            return size;
    return (struct winsize){.ws_row = 24, .ws_col = 80};
}

void console_describe(struct buf *url)
{
    struct winsize size = window_size();
    const char *term = getenv("TERM");
    buf_printf(url, "?rows=%u&columns=%u&term=", size.ws_row, size.ws_col);
    percent_encode(url, !isatty(STDIN_FILENO) ? "dumb" : term ? term : "", "");
}

/* Also after a stop, during which the user's shell has had the terminal. */
static void take_terminal(struct console *console)
{
    struct termios raw = console->before;
    cfmakeraw(&raw);
    if (console->is_terminal)
        tcsetattr(STDIN_FILENO, TCSANOW, &raw);

    struct winsize size = window_size();
    cleanup_buf struct buf payload = {0};
    buf_put_number(&payload, size.ws_row, 2);
    buf_put_number(&payload, size.ws_col, 2);
    terminal_put_frames(&console->to_send, TERMINAL_RESIZE, payload.data, payload.length);
}

static void console_free(struct console *console)
{
    if (console->is_terminal)
        tcsetattr(STDIN_FILENO, TCSANOW, &console->before);
    close_fd(&console->window_signals);
    buf_free(&console->to_send);
    buf_free(&console->to_show);
}

static int watch_window(struct error *err)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGWINCH);
    sigaddset(&signals, SIGCONT);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    int fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    return fd < 0 ? error_errno(err, "watch the window's size") : fd;
}

static void read_input(struct console *console)
{
    char piece[PIPE_BUF];
    ssize_t got = read(STDIN_FILENO, piece, sizeof piece);
    if (got > 0) {
        terminal_put_frames(&console->to_send, TERMINAL_DATA, piece, (size_t)got);
        console->in_mid_line = piece[got - 1] != '\n';
    } else if (got == 0 || (errno != EINTR && errno != EAGAIN)) {
        /* A terminal that has gone may leave half a command, which nobody has asked to run. */
        if (console->in_mid_line && !console->is_terminal)
            terminal_put_frames(&console->to_send, TERMINAL_DATA, "\n", 1);
        console->next_end_ms = clock_now_ms();
    }
}

/* A terminal's input has no lasting end: each Ctrl-D ends one read, by one program. */
static void repeat_end_of_input(struct console *console)
{
    if (clock_now_ms() < console->next_end_ms)
        return;
    if (!console->to_send.length)
        terminal_put_frames(&console->to_send, TERMINAL_DATA, END_OF_INPUT, 1);
    console->next_end_ms = clock_now_ms() + END_OF_INPUT_EVERY_MS;
}

/* No more than a pipe that polled as writable will take, so that signals are still heeded. */
static int write_output(struct console *console, struct error *err)
{
    struct buf *text = &console->to_show;
    ssize_t written = write(STDOUT_FILENO, text->data, MIN(text->length, PIPE_BUF));
    if (written < 0 && errno != EINTR && errno != EAGAIN)
        return error_errno(err, "write to standard output");
    buf_consume(text, (size_t)MAX(written, 0));
    return 0;
}

/* Receives until there is something to show or nothing more. Returns 1 at the last frame. */
static int take_frames(struct console *console, json_t **done, struct error *err)
{
    struct buf *payload = &console->to_show;
    while (!payload->length) {
        int type = terminal_take_frame(console->received, payload);
        if (type == TERMINAL_DONE)
            return json_parse_object(payload->data, payload->length, done, err) < 0 ? -1 : 1;
        if (type != TERMINAL_DATA)
            buf_truncate(payload, 0);
        int got = type < 0 ? http_tunnel_receive(console->tunnel, console->received, err) : 1;
        if (got <= 0)
            return got < 0 ? error_wrap(err, "the connection failed before the shell ended") : 0;
    }
    return 0;
}

static int wait_and_carry(struct console *console, struct error *err)
{
    bool sending = console->to_send.length;
    bool showing = console->to_show.length;
    short events = (short)((sending ? POLLOUT : 0) | (showing ? 0 : POLLIN));
    struct pollfd fds[] = {
        {sending || console->next_end_ms != NO_DEADLINE ? -1 : STDIN_FILENO, POLLIN, 0},
        {showing ? STDOUT_FILENO : -1, POLLOUT, 0},
        {console->window_signals, POLLIN, 0},
        {events ? http_tunnel_fd(console->tunnel) : -1, events, 0},
        {interrupt_fd(), POLLIN, 0}};
    if (clock_poll(fds, ARRAY_SIZE(fds), console->next_end_ms) < 0)
        return error_errno(err, "poll");
    if (interrupt_check(err) < 0 || (fds[1].revents && write_output(console, err) < 0))
        return -1;

    struct signalfd_siginfo signal;
    if (read(console->window_signals, &signal, sizeof signal) > 0)
        take_terminal(console);
    if (fds[0].revents)
        read_input(console);
    repeat_end_of_input(console);
    /* The shell may have ended, with its last frames still on their way. Receiving will tell. */
    if (http_tunnel_send(console->tunnel, &console->to_send, err) < 0)
        buf_free(&console->to_send);
    return 0;
}

int console_attach(struct http_client *tunnel, struct buf *received, json_t **done,
                   struct error *err)
{
    __attribute__((cleanup(console_free))) struct console console = {.tunnel = tunnel,
                                                                     .received = received,
                                                                     .window_signals =
                                                                         watch_window(err),
                                                                     .next_end_ms = NO_DEADLINE};
    if (console.window_signals < 0)
        return -1;
    console.is_terminal = tcgetattr(STDIN_FILENO, &console.before) == 0;
    take_terminal(&console);

    int ended;
    while (!(ended = take_frames(&console, done, err)))
        if (wait_and_carry(&console, err) < 0)
            return -1;
    return ended < 0 ? -1 : 0;
}
