/* Executing a program, or saying why not. */
#include "guest/exec.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/util.h"
#include "guest/shortage.h"

/* By the raw call, because glibc refuses to touch the two signals that it keeps for itself. */
void exec_set_signals(sighandler_t handler)
{
    const unsigned long action[4] = {(unsigned long)handler}; /* no flags and an empty mask */
    for (int number = 1; number < NSIG; number++)
        if (number != SIGCHLD)
            syscall(SYS_rt_sigaction, number, action, NULL, NSIG / 8);
}

/* Returns only if it fails. */
static void execute(const struct workload *workload, char *const argv[], char *const envp[],
                    const struct spawn_options *options, struct error *err)
{
    ioctl(STDIN_FILENO, TIOCSCTTY, 0); /* if it is a terminal */
    if (options->home && !*workload->workdir && chdir(options->home) < 0 &&
        (is_shortage(errno) || chdir("/") < 0)) {
        error_format_errno(err, "enter %s", options->home);
        return;
    }
    if (options->cwd && chdir(options->cwd) < 0) {
        error_format_errno(err, "cannot use '%.500s' as cwd", options->cwd);
        return;
    }
    environ = (char **)envp;
    execvp(argv[0], argv);
    if (errno == E2BIG)
        error_format(err, ERROR_TOO_LARGE,
                     "the command is too long: Linux takes 128 KiB in one argument or variable; "
                     "put it in a file");
    else
        error_format_errno(err, "cannot run %.500s in the sandbox", argv[0]);
}

_Noreturn void exec_program(const struct workload *workload, int fd_count, char *const argv[],
                            char *const envp[], const struct spawn_options *options)
{
    struct error err;
    if (options->reports)
        fcntl(fd_count - 1, F_SETFD, FD_CLOEXEC);
    execute(workload, argv, envp, options, &err);
    if (options->reports)
        packet_send_outcome(fd_count - 1, &err, NULL);
    exec_fail(&err);
}

_Noreturn void exec_fail(const struct error *why)
{
    struct error ignored;
    io_write_all(STDERR_FILENO, why->message, strlen(why->message), &ignored);
    io_write_all(STDERR_FILENO, "\n", 1, &ignored);
    _exit(127);
}
