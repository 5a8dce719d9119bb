/* Joining a client's connection to a terminal in the sandbox. */
#include <sys/socket.h>

#include "base/clock.h"
#include "base/util.h"
#include "sandbox/state.h"
#include "sandbox/terminal.h"
#include "wire/messages.h"

#define TYPED_MAX_BYTES MIB
#define FLUSH_PATIENCE_MS 2000

struct bridge {
    struct wire_stream *stream;
    int socket;
    struct buf from_client;
    struct buf to_client;
    struct buf pending; /* a frame's bytes that the guest has had no room for */
    int pending_type;   /* or -1 */
};

static void bridge_free(struct bridge *bridge)
{
    wire_stream_close(&bridge->stream);
    buf_free(&bridge->from_client);
    buf_free(&bridge->to_client);
    buf_free(&bridge->pending);
}

/* Never waits: a guest that is itself waiting for us to read its output would not make room. */
static int feed_guest(struct bridge *bridge, struct error *err)
{
    while (bridge->pending_type >= 0 || (bridge->pending_type = terminal_take_frame(
                                             &bridge->from_client, &bridge->pending)) >= 0) {
        struct cursor size = cursor_of(&bridge->pending);
        int rows = (int)cursor_number(&size, 2);
        int columns = (int)cursor_number(&size, 2);
        int result = bridge->pending_type == TERMINAL_RESIZE
                         ? message_send_json(
                               bridge->stream, MESSAGE_RESIZE,
                               json_pack("{s:i, s:i}", "rows", rows, "columns", columns), 0, err)
                         : wire_send(bridge->stream, MESSAGE_DATA, bridge->pending.data,
                                     bridge->pending.length, 0, err);
        if (result < 0)
            return err->kind == ERROR_TIMEOUT ? 0 : -1;
        bridge->pending_type = -1;
    }
    return 0;
}

/* Returns false when the client has gone. */
static bool exchange_with_client(struct bridge *bridge, short events)
{
    if (events & POLLOUT) {
        ssize_t sent = send(bridge->socket, bridge->to_client.data, bridge->to_client.length,
                            MSG_DONTWAIT | MSG_NOSIGNAL);
        buf_consume(&bridge->to_client, (size_t)MAX(sent, 0));
    }
    if (!(events & POLLIN))
        return !(events & ~POLLOUT);
    char piece[16 * 1024];
    ssize_t got = recv(bridge->socket, piece, sizeof piece, MSG_DONTWAIT);
    buf_append(&bridge->from_client, piece, (size_t)MAX(got, 0));
    return got > 0 || (got < 0 && errno == EAGAIN);
}

/* Returns 1 when the shell has ended. */
static int take_from_guest(struct bridge *bridge, int *exit_code, struct error *err)
{
    cleanup_buf struct buf message = {0};
    cleanup_json json_t *done = NULL;
    int type = wire_receive(bridge->stream, FRAME_MAX_BYTES, &message,
                            clock_now_ms() + GUEST_SILENCE_MS, err);
    if (type == MESSAGE_DATA) {
        terminal_put_frames(&bridge->to_client, TERMINAL_DATA, message.data, message.length);
        return buf_check(&bridge->to_client, err);
    }
    if (type != MESSAGE_DONE || json_parse_object(message.data, message.length, &done, err) < 0)
        return type < 0 ? -1 : message_refuse(type, &message, err);
    *exit_code = (int)(json_get_integer(done, "exit_code") & 0xff);
    return 1;
}

/* Returns 1 when the shell has ended, and 0 when the client has gone or fallen silent. */
static int pump(struct bridge *bridge, int64_t idle_ms, int *exit_code, struct error *err)
{
    for (int64_t idle_at = clock_now_ms() + idle_ms; clock_now_ms() < idle_at;) {
        bool writing = bridge->to_client.length;
        bool reading = bridge->from_client.length < TYPED_MAX_BYTES;
        struct pollfd fds[] = {
            {bridge->socket, (short)((reading ? POLLIN : POLLRDHUP) | (writing ? POLLOUT : 0)), 0},
            {writing ? -1 : wire_stream_fd(bridge->stream), POLLIN, 0}};
        if (clock_poll(fds, ARRAY_SIZE(fds),
                       bridge->pending_type >= 0 ? clock_now_ms() + 10 : idle_at) > 0)
            idle_at = clock_now_ms() + idle_ms;
        if (!exchange_with_client(bridge, fds[0].revents))
            break;
        int ended = fds[1].revents ? take_from_guest(bridge, exit_code, err) : 0;
        if (ended || feed_guest(bridge, err) < 0)
            return ended ? ended : -1;
    }
    return 0;
}

/* The last frame must not follow half of another. A client that takes no more gets neither. */
static void finish_frames(struct bridge *bridge)
{
    int64_t deadline = clock_now_ms() + FLUSH_PATIENCE_MS;
    struct pollfd client = {.fd = bridge->socket, .events = POLLOUT};
    while (bridge->to_client.length && clock_poll(&client, 1, deadline) > 0 &&
           exchange_with_client(bridge, client.revents))
        continue;
    if (bridge->to_client.length)
        shutdown(bridge->socket, SHUT_RDWR);
}

static int run_terminal(struct native_sandbox *sandbox, int socket, json_t *size, int *exit_code,
                        struct error *err)
{
    __attribute__((cleanup(bridge_free))) struct bridge bridge = {.socket = socket,
                                                                  .pending_type = -1};
    int64_t deadline = clock_now_ms() + GUEST_SILENCE_MS;
    if (message_start(lease_channel(sandbox->lease), MESSAGE_TERMINAL, json_incref(size),
                      &bridge.stream, deadline, err) < 0)
        return -1;
    int ended =
        pump(&bridge, sandbox->all->base.settings->session_timeout_seconds * 1000, exit_code, err);
    if (ended)
        return ended;

    finish_frames(&bridge);

    /* Hang up, and see the shell gone before anybody commits. */
    deadline = clock_now_ms() + GUEST_SILENCE_MS;
    for (bool told = false; !ended && clock_now_ms() < deadline;
         buf_truncate(&bridge.to_client, 0)) {
        told = told || wire_send(bridge.stream, MESSAGE_INTERRUPT, NULL, 0, 0, err) == 0;
        if (clock_poll(&(struct pollfd){.fd = wire_stream_fd(bridge.stream), .events = POLLIN}, 1,
                       clock_now_ms() + 100))
            ended = take_from_guest(&bridge, exit_code, err);
    }
    return ended ? ended : error_set(err, ERROR_TIMEOUT, "the shell does not end");
}

int sandbox_terminal(struct sandbox *handle, int socket, json_t *size, int *exit_code,
                     struct error *err)
{
    struct native_sandbox *sandbox = native_sandbox_of(handle);
    return sandbox_checked(sandbox, run_terminal(sandbox, socket, size, exit_code, err), err);
}
