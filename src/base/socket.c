/* Making, connecting and ending sockets. */
#include "base/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/clock.h"
#include "base/util.h"

int socket_pair(int type, int *one, int *other, struct error *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, "make a socket pair");
    *one = pair[0];
    *other = pair[1];
    return 0;
}

int socket_begin_connect(const struct sockaddr *address, socklen_t size, struct error *err)
{
    cleanup_close int fd =
        socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return error_errno(err, "make a socket");
    if (connect(fd, address, size) < 0 && errno != EINPROGRESS)
        return error_errno(err, "connect");
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return take_fd(&fd);
}

int socket_await_connect(int socket, int cancel_fd, int64_t deadline_ms, struct error *err)
{
    struct pollfd fds[] = {{socket, POLLOUT, 0}, {cancel_fd, POLLIN, 0}};
    int failure = ETIMEDOUT;
    if (clock_poll(fds, ARRAY_SIZE(fds), deadline_ms) < 0)
        return error_errno(err, "wait for a connection");
    if (fds[0].revents)
        getsockopt(socket, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    else if (fds[1].revents)
        return error_set(err, ERROR_CANCELLED, "the connection was ended");
    if (!failure)
        return 0;
    errno = failure;
    error_format_errno(err, "connect");
    err->kind = failure == ETIMEDOUT ? ERROR_TIMEOUT : err->kind;
    return -1;
}

void socket_linger(int socket, int64_t deadline_ms)
{
    char ignored[16 * KIB];
    shutdown(socket, SHUT_WR);
    while (clock_now_ms() < deadline_ms &&
           clock_poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, deadline_ms) > 0 &&
           read(socket, ignored, sizeof ignored) > 0)
        continue;
}
