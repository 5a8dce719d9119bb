/* Starting and reaping processes. */
#include "guest/process.h"

#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/thread.h"
#include "base/util.h"

static sigset_t only_sigchld(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    return set;
}

/* By the raw call, because glibc refuses to touch the two signals that it keeps for itself. */
static void set_all_signals(sighandler_t handler)
{
    const unsigned long action[4] = {(unsigned long)handler}; /* no flags and an empty mask */
    for (int number = 1; number < NSIG; number++)
        if (number != SIGCHLD)
            syscall(SYS_rt_sigaction, number, action, NULL, NSIG / 8);
}

static void unwatch(struct spawner *spawner, const struct process *process)
{
    struct process **link = &spawner->watched;
    while (*link && *link != process)
        link = &(*link)->next;
    if (*link)
        *link = process->next;
}

static bool reap_one(struct spawner *spawner)
{
    /* The lock makes sure that a child is on the list before it can be reaped. */
    SCOPED_LOCK(&spawner->mutex);
    int status;
    pid_t pid = waitpid(-1, &status, WNOHANG | __WALL);
    struct process *process = spawner->watched;
    while (process && process->pid != pid)
        process = process->next;
    if (process && !WIFSTOPPED(status)) {
        process->status = status;
        unwatch(spawner, process);
        eventfd_write(process->exit_fd, 1);
    }
    return pid > 0;
}

static void *reaper_main(void *spawner)
{
    const sigset_t set = only_sigchld();
    for (;;)
        if (!reap_one(spawner))
            sigwaitinfo(&set, NULL);
    return NULL;
}

void spawner_init(struct spawner *spawner, const struct workload *workload)
{
    *spawner = (struct spawner){.workload = workload, .mutex = PTHREAD_MUTEX_INITIALIZER};
}

int spawner_start_reaping(struct spawner *spawner, struct error *err)
{
    const sigset_t set = only_sigchld();
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    if (thread_start(NULL, reaper_main, spawner, err) < 0)
        return -1;
    /* On Linux 6.1 a fatal signal ends even PID 1 if the thread it is sent to has blocked it, as
     * glibc does while it starts a thread. This follows the first start, which sets a handler. */
    set_all_signals(SIG_IGN);
    return 0;
}

static int make_ends(struct process *process, bool control, struct packet_fds *theirs)
{
    int pair[2];
    if ((process->exit_fd = eventfd(0, EFD_CLOEXEC)) < 0 ||
        (pair[0] = open("/dev/null", O_RDONLY | O_CLOEXEC)) < 0)
        return -1;
    theirs->fd[theirs->count++] = pair[0];

    for (int i = 0; i < 2; i++) {
        if (pipe2(pair, O_CLOEXEC) < 0)
            return -1;
        process->output[i] = pair[0];
        theirs->fd[theirs->count++] = pair[1];
        /* `echo >/dev/stderr` opens the pipe anew, as another user than the one who made it. */
        if (fchmod(pair[0], 0622) < 0 || fcntl(pair[0], F_SETFL, O_NONBLOCK) < 0)
            return -1;
    }
    if (!control)
        return 0;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return -1;
    process->control = pair[0];
    theirs->fd[theirs->count++] = pair[1];
    return fcntl(pair[0], F_SETFL, O_NONBLOCK);
}

int process_connect(struct process *process, bool control, struct packet_fds *theirs,
                    struct error *err)
{
    return make_ends(process, control, theirs) < 0 ? error_errno(err, "make a process's pipes") : 0;
}

_Noreturn static void become(const struct spawner *spawner, const struct packet_fds *theirs,
                             char *const argv[], char *const envp[])
{
    struct error err;
    set_all_signals(SIG_DFL);
    if (workload_enter(spawner->workload, &spawner->cgroup, theirs->fd, (int)theirs->count, &err) ==
        0) {
        ioctl(STDIN_FILENO, TIOCSCTTY, 0); /* if it is a terminal */
        execve(argv[0], argv, envp);
        error_format_errno(&err, "cannot run %s in the sandbox", argv[0]);
    }
    struct error ignored;
    io_write_all(STDERR_FILENO, err.message, strlen(err.message), &ignored);
    io_write_all(STDERR_FILENO, "\n", 1, &ignored);
    _exit(127);
}

static void watch(struct spawner *spawner, struct process *process, pid_t pid)
{
    process->pid = pid;
    process->next = spawner->watched;
    spawner->watched = process;
}

int process_spawn(struct spawner *spawner, struct process *process, const struct packet_fds *theirs,
                  char *const argv[], char *const envp[], struct error *err)
{
    /* Not vfork: the child is within the workload's reach before it executes, and must not be
     * sharing our memory then. */
    SCOPED_LOCK(&spawner->mutex);
    pid_t pid = fork();
    if (pid == 0)
        become(spawner, theirs, argv, envp);
    if (pid < 0)
        return error_errno(err, "start a process");
    watch(spawner, process, pid);
    return 0;
}

void process_adopt(struct spawner *spawner, struct process *process, pid_t pid)
{
    SCOPED_LOCK(&spawner->mutex);
    watch(spawner, process, pid);
}

static void *drop_main(void *argument)
{
    cleanup_free int *box = argument;
    cleanup_close int pipe = *box;
    char ignored[16 * 1024];
    while (clock_poll(&(struct pollfd){.fd = pipe, .events = POLLIN}, 1, NO_DEADLINE) > 0 &&
           read(pipe, ignored, sizeof ignored) != 0)
        continue;
    return NULL;
}

void process_drop_late_output(struct process *process)
{
    for (int i = 0; i < 2; i++) {
        struct error ignored;
        struct pollfd pipe = {.fd = process->output[i]};
        bool has_writers = pipe.fd >= 0 && clock_poll(&pipe, 1, 0) == 0;
        int *box = has_writers ? malloc(sizeof *box) : NULL;
        if (box)
            *box = pipe.fd;
        if (box && thread_start(NULL, drop_main, box, &ignored) == 0)
            take_fd(&process->output[i]);
        else
            free(box);
    }
}

bool process_has_exited(const struct process *process)
{
    return clock_poll(&(struct pollfd){.fd = process->exit_fd, .events = POLLIN}, 1, 0) > 0;
}

void process_release(struct spawner *spawner, struct process *process)
{
    SCOPED_LOCK(&spawner->mutex);
    unwatch(spawner, process);
    close_fd(&process->output[0]);
    close_fd(&process->output[1]);
    close_fd(&process->control);
    close_fd(&process->exit_fd);
    *process = PROCESS_NONE;
}
