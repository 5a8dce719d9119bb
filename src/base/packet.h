/* Packets, with descriptors, over a SOCK_SEQPACKET Unix socket. Nothing here allocates. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

#define PACKET_MAX_FDS 12

struct packet_fds {
    size_t count;
    int fd[PACKET_MAX_FDS];
};

void packet_fds_close(struct packet_fds *fds);
#define cleanup_fds __attribute__((cleanup(packet_fds_close)))

int packet_pair(int *one, int *other, struct error *err);

/* `fds` may be NULL, and stay the caller's. A closed peer is ERROR_LOST. */
int packet_send(int socket, const void *data, size_t size, const struct packet_fds *fds,
                struct error *err);

/* Receives one packet of exactly `size` bytes. The caller owns what lands in `fds`; if that is
 * NULL, descriptors are dropped. A closed peer or a wrong size is ERROR_LOST. */
int packet_receive(int socket, void *data, size_t size, struct packet_fds *fds, int64_t deadline_ms,
                   struct error *err);

/* An outcome is a packet that carries a success, or a whole error, to another process.
 * `failure` is NULL for a success. The receiver returns the sender's error as its own. */
int packet_send_outcome(int socket, const struct error *failure, const struct packet_fds *fds);
int packet_receive_outcome(int socket, struct packet_fds *fds, int64_t deadline_ms,
                           struct error *err);
