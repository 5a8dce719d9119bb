/* The zygote: a Python process that has done its imports and never sees user code. A new jail's
 * kernel is a fork of it. */
#pragma once

#include "guest/workload.h"
#include "jail/jail.h"

struct zygote;

/* Starts it, without waiting for its imports. All arguments are borrowed for good. */
int zygote_open(struct jail_host *host, const char *preload, char *const *environment,
                struct zygote **out, struct error *err);

/* Forks a kernel into a jail that has run no user code, and gives its pid there. A zygote that has
 * died is started anew. If none can be had, that is logged and *pid is 0: the guest then starts
 * Python by itself. After a failure the jail must be destroyed. Any thread may call. */
int zygote_fork(struct zygote *zygote, const struct jail *jail, const struct workload *workload,
                const struct packet_fds *kernel, const struct packet_fds *cgroup, pid_t *pid,
                struct error *err);
