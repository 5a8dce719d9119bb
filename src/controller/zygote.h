/* The zygote: a Python process that has done its imports and never sees user code. A new jail's
 * kernel is a fork of it. */
#pragma once

#include "guest/workload.h"
#include "jail/jail.h"

struct zygote;

struct zygote_spec {
    const char *python;
    const char *preload;
    char *const *environment;
    struct jail_layers layers;
};

/* Starts it, without waiting for its imports. What `spec` points to is borrowed until the close. */
int zygote_open(struct jail_host *host, const struct zygote_spec *spec, struct zygote **out,
                struct error *err);
/* The kernels that it has forked live on. Accepts NULL. */
void zygote_close(struct zygote *zygote);

/* Forks a kernel into a jail that has run no user code, and gives its pid there. A zygote that has
 * died is started anew. If none can be had, that is logged and *pid is 0: the guest then starts
 * Python by itself. After a failure the jail must be destroyed. Any thread may call. */
int zygote_fork(struct zygote *zygote, const struct jail *jail, const struct workload *workload,
                const struct packet_fds *kernel, const struct packet_fds *cgroup, pid_t *pid,
                struct error *err);
