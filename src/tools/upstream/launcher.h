/* The process that starts stdio servers. The service gives up its rights, but a server must run as
 * whoever started Berth. So the launcher keeps them, and takes two requests: to start the
 * configured server of some number, and to stop it. Any thread may call. */
#pragma once

#include "base/packet.h"
#include "tools/upstream/config.h"

struct launcher;

/* Forks, so call it while the process has no threads. */
int launcher_open(const struct server_config *configs, size_t count, struct launcher **out,
                  struct error *err);
/* Ends every server, as the death of the service also does. Accepts NULL. */
void launcher_close(struct launcher *launcher);

enum {
    SERVER_STDIN,
    SERVER_STDOUT,
    SERVER_STDERR,
    SERVER_PIDFD,
    SERVER_FD_COUNT
};

/* The caller owns `fds`, whose pipes do not block. A program that cannot be run says why on its
 * stderr, and exits. */
int launcher_start(struct launcher *launcher, size_t number, struct packet_fds *fds,
                   struct error *err);

/* Ends the server's process group. Close its stdin first, so that it may leave by itself. `ending`
 * says how it went: "it exited with status 1". */
void launcher_stop(struct launcher *launcher, size_t number, struct error *ending);
