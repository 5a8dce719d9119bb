/* A new process's way from the guest's fork to its program. */
#pragma once

#include <signal.h>

#include "guest/workload.h"

/* What may differ from a plain start. */
struct spawn_options {
    bool root;        /* only where the workload has sudo */
    const char *home; /* where to start, if it exists and the template names no other */
    const char *cwd;  /* from there; it must exist */
    /* The last descriptor is a packet socket. It gets the outcome if the program cannot be
     * executed, and is closed if it can. */
    bool reports;
};

/* Of every signal but SIGCHLD. */
void exec_set_signals(sighandler_t handler);

/* For a process that has entered the workload with `fd_count` descriptors. If the program cannot be
 * executed, it says so and exits with 127. */
_Noreturn void exec_program(const struct workload *workload, int fd_count, char *const argv[],
                            char *const envp[], const struct spawn_options *options);

_Noreturn void exec_fail(const struct error *why);
