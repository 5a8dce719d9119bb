/* A process that an idle jail has forked and confined ahead, and that becomes its first program.
 * That takes a millisecond off the first command.
 *
 * The workload could stop it, so it is good only until other code of the user's may run. The caller
 * holds the spawner's mutex. */
#pragma once

#include "guest/exec.h"

/* `strings` is the home folder and the cwd, each perhaps NULL, and then argv and envp with their
 * NULLs. They point into `text`, which has the same address in both processes. A program that needs
 * more room is forked as usual. */
struct standby_order {
    bool reports;
    size_t count;
    size_t envp_at;
    size_t length;
    char *strings[128];
    char text[4096];
};

struct standby {
    pid_t pid;  /* 0 if there is none, or it has been reaped */
    int socket; /* -1 if it takes no order */
    struct standby_order order;
};

#define STANDBY_NONE ((struct standby){.socket = -1})

/* Once, before any call. If this fails, programs are forked as usual. */
void standby_start(struct standby *standby, const struct workload *workload,
                   const struct packet_fds *cgroup);

/* Returns the pid of the process that executes the program, which is then the caller's to watch.
 * Returns 0 if there is none that can. */
pid_t standby_order(struct standby *standby, const struct packet_fds *fds, char *const argv[],
                    char *const envp[], const struct spawn_options *options);

/* Kills it, without waiting. */
void standby_dismiss(struct standby *standby);
