/* Two ends, and for each the bytes that have been read from it and not yet passed on. */
#include "controller/carry.h"

#include <sys/socket.h>

#include "base/clock.h"
#include "base/util.h"

#define PIECE_BYTES (128 * KIB)

/* Returns 1 if it got something, and 0 if nothing has come. */
static int take(const struct carry_end *end, struct buf *data)
{
    struct error ignored;
    if (end->tunnel)
        return http_tunnel_receive(end->tunnel, data, &ignored);
    char *room = buf_reserve(data, PIECE_BYTES);
    ssize_t got = room ? recv(end->socket, room, PIECE_BYTES, MSG_DONTWAIT) : 0;
    if (got <= 0)
        return got < 0 && errno == EAGAIN ? 0 : -1;
    buf_grow(data, (size_t)got);
    return 1;
}

static int give(const struct carry_end *end, struct buf *data)
{
    struct error ignored;
    if (end->tunnel)
        return http_tunnel_send(end->tunnel, data, &ignored);
    ssize_t sent = send(end->socket, data->data, data->length, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0)
        return errno == EAGAIN ? 0 : -1;
    buf_consume(data, (size_t)sent);
    return 0;
}

/* Returns 1 if there may be more to move at once. */
static int move(const struct carry_end *from, const struct carry_end *to, struct buf *held)
{
    int got = held->length ? 1 : take(from, held);
    if (got <= 0)
        return got;
    return give(to, held) < 0 ? -1 : !held->length;
}

static bool await_either(const struct carry_end ends[2], const struct buf held[2], int stop_fd)
{
    struct pollfd fds[3] = {[2] = {.fd = stop_fd, .events = POLLIN}};
    for (int i = 0; i < 2; i++)
        fds[i] = (struct pollfd){
            .fd = ends[i].socket,
            .events = (short)((held[i].length ? 0 : POLLIN) | (held[!i].length ? POLLOUT : 0))};
    if (clock_poll(fds, ARRAY_SIZE(fds), NO_DEADLINE) < 0 || fds[2].revents)
        return false;
    /* An end that is not being read cannot show in any other way that it is gone. */
    for (int i = 0; i < 2; i++)
        if (held[i].length && fds[i].revents & (POLLHUP | POLLERR))
            return false;
    return true;
}

void carry(const struct carry_end ends[2], int stop_fd)
{
    struct buf held[2] = {{0}, {0}};
    for (;;) {
        int forth = move(&ends[0], &ends[1], &held[0]);
        int back = move(&ends[1], &ends[0], &held[1]);
        if (forth < 0 || back < 0 || (!forth && !back && !await_either(ends, held, stop_fd)))
            break;
    }
    buf_free(&held[0]);
    buf_free(&held[1]);
}
