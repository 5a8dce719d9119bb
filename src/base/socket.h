/* Sockets that carry a stream of bytes. Every descriptor made here is close-on-exec. */
#pragma once

#include <stdint.h>
#include <sys/socket.h>

#include "base/error.h"

/* `type` is as for socketpair. */
int socket_pair(int type, int *one, int *other, struct error *err);

/*
 * A TCP connection in two steps, so that a caller can act between them. The first returns a socket
 * that does not block and sends without delay. The second is ERROR_TIMEOUT at the deadline, and
 * ERROR_CANCELLED if `cancel_fd` (or -1) is readable first. Other failures have an errnum.
 */
int socket_begin_connect(const struct sockaddr *address, socklen_t size, struct error *err);
int socket_await_connect(int socket, int cancel_fd, int64_t deadline_ms, struct error *err);

/*
 * Ends our side, and drops what comes until the peer has ended its own or the deadline has passed.
 * To close a socket with unread data resets it, and a peer that is still sending would then lose
 * our answer.
 */
void socket_linger(int socket, int64_t deadline_ms);
