/* Starting and reaping processes. */
#include "guest/process.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/thread.h"
#include "base/util.h"

static sigset_t only_sigchld(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    return set;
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
    if (pid == spawner->standby.pid)
        spawner->standby.pid = 0;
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

void spawner_init(struct spawner *spawner, const struct guest_setup *setup)
{
    *spawner = (struct spawner){
        .setup = setup, .mutex = PTHREAD_MUTEX_INITIALIZER, .standby = STANDBY_NONE};
}

int spawner_start_reaping(struct spawner *spawner, struct error *err)
{
    const sigset_t set = only_sigchld();
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    if (thread_start(NULL, reaper_main, spawner, err) < 0)
        return -1;
    /* On Linux 6.1 a fatal signal ends even PID 1 if the thread it is sent to has blocked it, as
     * glibc does while it starts a thread. This follows the first start, which sets a handler. */
    exec_set_signals(SIG_IGN);
    return 0;
}

void spawner_start_standby(struct spawner *spawner)
{
    SCOPED_LOCK(&spawner->mutex);
    standby_start(&spawner->standby, &spawner->setup->workload, &spawner->cgroup);
}

void spawner_dismiss_standby(struct spawner *spawner)
{
    SCOPED_LOCK(&spawner->mutex);
    standby_dismiss(&spawner->standby);
}

void spawner_reap_standby(struct spawner *spawner)
{
    SCOPED_LOCK(&spawner->mutex);
    standby_dismiss(&spawner->standby);
    if (spawner->standby.pid)
        waitpid(spawner->standby.pid, NULL, 0);
    spawner->standby.pid = 0;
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

int process_connect_terminal(struct process *process, const json_t *size, bool root,
                             struct packet_fds *theirs, struct error *err)
{
    if ((process->exit_fd = eventfd(0, EFD_CLOEXEC)) < 0)
        return error_errno(err, "make an eventfd");
    int master = process->output[0] = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (master < 0 && errno == ENOSPC)
        return error_set(err, ERROR_BUSY, "the sandbox has no terminal left; close one");
    if (master < 0 || unlockpt(master) < 0)
        return error_errno(err, "open a terminal");
    for (int i = 0; i <= STDERR_FILENO; i++) {
        int slave = i ? fcntl(theirs->fd[0], F_DUPFD_CLOEXEC, 0)
                      : ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
        if (slave < 0)
            return error_errno(err, "open a terminal");
        theirs->fd[theirs->count++] = slave;
    }
    if (!root && fchown(theirs->fd[0], WORKLOAD_ID, WORKLOAD_ID) < 0)
        return error_errno(err, "give the terminal to its user");
    process_resize_terminal(process, size);
    return 0;
}

void process_resize_terminal(const struct process *process, const json_t *size)
{
    struct winsize window = {.ws_row = (unsigned short)json_get_integer(size, "rows"),
                             .ws_col = (unsigned short)json_get_integer(size, "columns")};
    ioctl(process->output[0], TIOCSWINSZ, &window);
}

_Noreturn static void become(const struct spawner *spawner, const struct packet_fds *theirs,
                             char *const argv[], char *const envp[],
                             const struct spawn_options *options)
{
    struct error err;
    struct workload workload = spawner->setup->workload;
    workload.as_root = options->root;
    exec_set_signals(SIG_DFL);
    if (workload_enter(&workload, &spawner->cgroup, theirs->fd, (int)theirs->count, &err) < 0)
        exec_fail(&err);
    exec_program(&workload, (int)theirs->count, argv, envp, options);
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
    return process_spawn_with(spawner, process, theirs, argv, envp, &(struct spawn_options){0},
                              err);
}

int process_spawn_with(struct spawner *spawner, struct process *process,
                       const struct packet_fds *theirs, char *const argv[], char *const envp[],
                       const struct spawn_options *options, struct error *err)
{
    /* Not vfork: the child is within the workload's reach before it executes, and must not be
     * sharing our memory then. */
    SCOPED_LOCK(&spawner->mutex);
    pid_t pid = standby_order(&spawner->standby, theirs, argv, envp, options);
    if (pid == 0 && (pid = fork()) == 0)
        become(spawner, theirs, argv, envp, options);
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

bool process_signal(struct spawner *spawner, const struct process *process, int number,
                    bool whole_group)
{
    SCOPED_LOCK(&spawner->mutex);
    if (process_has_exited(process))
        return false;
    /* Just after the fork, the process may not have its own group yet. */
    if (!whole_group || kill(-process->pid, number) < 0)
        kill(process->pid, number);
    return true;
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
