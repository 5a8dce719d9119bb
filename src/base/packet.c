/* Packets with descriptors. */
#include "base/packet.h"

#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/util.h"

#define SHORTAGE_PAUSE_MS 10

union control {
    struct cmsghdr header;
    char space[CMSG_SPACE(PACKET_MAX_FDS * sizeof(int))];
};

struct outcome {
    int failed;
    struct error error;
};

void packet_fds_close(struct packet_fds *fds)
{
    while (fds->count)
        close_fd(&fds->fd[--fds->count]);
}

int packet_pair(int *one, int *other, struct error *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, "make a socket pair");
    *one = pair[0];
    *other = pair[1];
    return 0;
}

int packet_send(int socket, const void *data, size_t size, const struct packet_fds *fds,
                struct error *err)
{
    union control control = {.space = {0}};
    struct iovec part = {(void *)data, size};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    if (fds && fds->count) {
        size_t bytes = fds->count * sizeof(int);
        control.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(bytes), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(control.space + CMSG_LEN(0), fds->fd, bytes);
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(bytes);
    }
    if (TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) >= 0)
        return 0;
    if (errno == EPIPE || errno == ECONNRESET)
        return error_set(err, ERROR_LOST, "the connection was closed");
    return error_errno(err, "send a packet");
}

/* When memory is short the packet stays queued, and its sender takes it as delivered. */
static ssize_t receive_message(int socket, struct msghdr *message, int64_t deadline_ms)
{
    for (;;) {
        ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, message, MSG_CMSG_CLOEXEC));
        if (got >= 0 || errno != ENOMEM || clock_now_ms() >= deadline_ms)
            return got;
        clock_poll(NULL, 0, clock_now_ms() + SHORTAGE_PAUSE_MS);
    }
}

int packet_receive(int socket, void *data, size_t size, struct packet_fds *fds, int64_t deadline_ms,
                   struct error *err)
{
    if (deadline_ms != NO_DEADLINE &&
        clock_poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, deadline_ms) == 0)
        return error_set(err, ERROR_TIMEOUT, "no answer in time");

    union control control;
    struct iovec part = {data, size};
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    ssize_t got = receive_message(socket, &message, deadline_ms);
    if (got < 0 && errno != ECONNRESET)
        return error_errno(err, "receive a packet");

    cleanup_fds struct packet_fds passed = {0};
    const struct cmsghdr *header = got >= 0 ? CMSG_FIRSTHDR(&message) : NULL;
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
        passed.count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(passed.fd, control.space + CMSG_LEN(0), passed.count * sizeof(int));
    }
    if (got <= 0)
        return error_set(err, ERROR_LOST, "the connection was closed");
    if ((size_t)got != size || message.msg_flags & MSG_TRUNC)
        return error_set(err, ERROR_LOST, "received a packet of the wrong size");
    if (message.msg_flags & MSG_CTRUNC) {
        errno = EMFILE;
        return error_errno(err, "receive descriptors");
    }
    if (fds) {
        *fds = passed;
        passed.count = 0;
    }
    return 0;
}

int packet_send_outcome(int socket, const struct error *failure, const struct packet_fds *fds)
{
    /* Field by field, so that no stale stack byte reaches a less privileged process. */
    struct outcome outcome;
    memset(&outcome, 0, sizeof outcome);
    if (failure) {
        outcome.failed = 1;
        outcome.error.kind = failure->kind;
        outcome.error.errnum = failure->errnum;
        memcpy(outcome.error.message, failure->message,
               strnlen(failure->message, ERROR_MESSAGE_MAX));
    }
    struct error ignored;
    return packet_send(socket, &outcome, sizeof outcome, fds, &ignored);
}

int packet_receive_outcome(int socket, struct packet_fds *fds, int64_t deadline_ms,
                           struct error *err)
{
    struct outcome outcome;
    if (packet_receive(socket, &outcome, sizeof outcome, fds, deadline_ms, err) < 0)
        return -1;
    if (!outcome.failed)
        return 0;
    *err = outcome.error;
    err->message[ERROR_MESSAGE_MAX - 1] = '\0';
    if ((unsigned)err->kind >= ERROR_KIND_COUNT)
        err->kind = ERROR_INTERNAL;
    return -1;
}
