/* The launcher of stdio servers.
 *
 *     service --- start N, stop N ---> launcher ---fork---> server N, in a session of its own
 *             <-- pipes and a pidfd --
 *
 * A server is reaped only when it is stopped, so the id of its group cannot pass to a stranger. */
#include "tools/upstream/launcher.h"

#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/util.h"

#define SOCKET_FD 3
#define LEAVE_GRACE_MS 500
#define TERM_GRACE_MS 1000
#define USUAL_FILE_LIMIT 1024
#define CANNOT_RUN 127

enum operation {
    START,
    STOP
};

struct order {
    uint32_t operation;
    uint32_t number;
};

struct child {
    pid_t pid; /* 0 if it is not running */
    int pidfd;
};

struct launcher {
    pthread_mutex_t lock; /* one request at a time */
    int socket;
    pid_t pid;
};

/* Undoes what the service and the launcher have set for themselves. */
static void reset_process(void)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE,
                  &(struct rlimit){MIN(files.rlim_max, USUAL_FILE_LIMIT), files.rlim_max});
}

static int become_user(const struct server_config *config, struct error *err)
{
    /* Or it could not open /dev/stderr. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fchown(fd, config->uid, config->gid) < 0)
            return error_errno(err, "give the pipes to %s", config->user.data);
    if (initgroups(config->user.data, config->gid) < 0 || setgid(config->gid) < 0 ||
        setuid(config->uid) < 0)
        return error_errno(err, "become the user %s", config->user.data);
    return 0;
}

/* Returns only if it fails. */
static int become_server(const struct server_config *config, const int *pipes, struct error *err)
{
    if (io_arrange_fds(pipes, STDERR_FILENO + 1, err) < 0 ||
        (config->user.length && become_user(config, err) < 0))
        return -1;
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0); /* After the change of user, which clears it. */
    reset_process();
    if (config->cwd.length && chdir(config->cwd.data) < 0)
        return error_errno(err, "enter %s", config->cwd.data);

    clearenv();
    const char *name;
    json_t *value;
    json_object_foreach (config->environment, name, value)
        if (setenv(name, json_string_value(value), 1) < 0)
            return error_errno(err, "set %s", name);

    cleanup_buf struct buf argv = {0};
    for (size_t i = 0; i <= json_array_size(config->argv); i++) {
        const char *argument = json_string_value(json_array_get(config->argv, i));
        buf_append(&argv, (const void *)&argument, sizeof argument);
    }
    if (buf_check(&argv, err) < 0)
        return -1;
    char **arguments = BUF_ITEMS(&argv, char *);
    execvp(arguments[0], arguments);
    return error_errno(err, "run %s", arguments[0]);
}

static int make_pipes(struct packet_fds *service, struct packet_fds *server, struct error *err)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0)
            return error_errno(err, "make a pipe");
        server->fd[server->count++] = ends[fd != STDIN_FILENO];
        service->fd[service->count++] = ends[fd == STDIN_FILENO];
        if (fcntl(service->fd[fd], F_SETFL, O_NONBLOCK) < 0)
            return error_errno(err, "set up a pipe");
    }
    return 0;
}

static void signal_child(const struct child *child, int number)
{
    /* It has no group until it has run for a moment. */
    if (child->pid && kill(-child->pid, number) < 0)
        kill(child->pid, number);
}

static void await_children(const struct child *children, size_t count, int64_t patience_ms)
{
    int64_t deadline = clock_now_ms() + patience_ms;
    for (size_t i = 0; i < count; i++)
        if (children[i].pid)
            clock_poll(&(struct pollfd){.fd = children[i].pidfd, .events = POLLIN}, 1, deadline);
}

/* Returns the wait status of the last. */
static int stop_children(struct child *children, size_t count)
{
    await_children(children, count, LEAVE_GRACE_MS);
    for (size_t i = 0; i < count; i++)
        signal_child(&children[i], SIGTERM);
    await_children(children, count, TERM_GRACE_MS);
    int status = 0;
    for (size_t i = 0; i < count; i++) {
        if (!children[i].pid)
            continue;
        signal_child(&children[i], SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(children[i].pid, &status, 0));
        close_fd(&children[i].pidfd);
        children[i].pid = 0;
    }
    return status;
}

static int start_child(const struct server_config *config, struct child *child,
                       struct packet_fds *fds, struct error *err)
{
    cleanup_fds struct packet_fds pipes = {0};
    if (child->pid || config->url.length)
        return error_set(err, ERROR_CONFLICT, "that server is not there to be started");
    if (make_pipes(fds, &pipes, err) < 0)
        return -1;
    pid_t pid = fork();
    if (pid < 0)
        return error_errno(err, "start a process");
    if (pid == 0) {
        setsid();
        become_server(config, pipes.fd, err);
        dprintf(STDERR_FILENO, "cannot %s\n", err->message);
        _exit(CANNOT_RUN);
    }
    *child = (struct child){pid, (int)syscall(SYS_pidfd_open, pid, 0)};
    int copy = child->pidfd < 0 ? -1 : fcntl(child->pidfd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0) {
        error_format_errno(err, "watch a process");
        stop_children(child, 1);
        return -1;
    }
    fds->fd[fds->count++] = copy;
    return 0;
}

static int describe_ending(int status, struct error *err)
{
    if (WIFSIGNALED(status))
        return error_set(err, ERROR_LOST, "it was ended by signal %d (%s)", WTERMSIG(status),
                         strsignal(WTERMSIG(status)));
    return error_set(err, ERROR_LOST, "it exited with status %d", WEXITSTATUS(status));
}

_Noreturn static void launcher_main(int socket, const struct server_config *configs, size_t count)
{
    prctl(PR_SET_NAME, "berth-launcher", 0, 0, 0);
    /* It must outlive the service to clean up after it, even if their whole group is killed. */
    setsid();
    static const int ignored[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    for (size_t i = 0; i < ARRAY_SIZE(ignored); i++)
        signal(ignored[i], SIG_IGN);
    signal(SIGCHLD, SIG_DFL);

    struct error err;
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    const int kept[] = {null, null, null, [SOCKET_FD] = socket};
    if (io_arrange_fds(kept, ARRAY_SIZE(kept), &err) < 0)
        _exit(1);

    struct child children[CONFIG_MAX_SERVERS] = {0};
    struct order order;
    while (packet_receive(SOCKET_FD, &order, sizeof order, NULL, NO_DEADLINE, &err) == 0 &&
           order.number < count && order.operation <= STOP) {
        cleanup_fds struct packet_fds fds = {0};
        struct child *child = &children[order.number];
        int result = order.operation == START
                         ? start_child(&configs[order.number], child, &fds, &err)
                         : describe_ending(stop_children(child, 1), &err);
        packet_send_outcome(SOCKET_FD, result < 0 ? &err : NULL, result < 0 ? NULL : &fds);
    }
    stop_children(children, count);
    _exit(0);
}

int launcher_open(const struct server_config *configs, size_t count, struct launcher **out,
                  struct error *err)
{
    cleanup_close int ours = -1;
    cleanup_close int theirs = -1;
    cleanup_free struct launcher *launcher = malloc(sizeof *launcher);
    if (!launcher)
        return error_no_memory(err);
    if (packet_pair(&ours, &theirs, err) < 0)
        return -1;
    pid_t pid = fork();
    if (pid < 0)
        return error_errno(err, "start the launcher of MCP servers");
    if (pid == 0)
        launcher_main(theirs, configs, count);
    *launcher = (struct launcher){PTHREAD_MUTEX_INITIALIZER, take_fd(&ours), pid};
    *out = TAKE(launcher);
    return 0;
}

void launcher_close(struct launcher *launcher)
{
    if (!launcher)
        return;
    close_fd(&launcher->socket);
    TEMP_FAILURE_RETRY(waitpid(launcher->pid, NULL, 0));
    free(launcher);
}

static int ask(struct launcher *launcher, struct order order, struct packet_fds *fds,
               struct error *err)
{
    SCOPED_LOCK(&launcher->lock);
    if (packet_send(launcher->socket, &order, sizeof order, NULL, err) < 0)
        return error_wrap(err, "Berth's launcher of servers has died, so restart Berth");
    return packet_receive_outcome(launcher->socket, fds, NO_DEADLINE, err);
}

int launcher_start(struct launcher *launcher, size_t number, struct packet_fds *fds,
                   struct error *err)
{
    if (ask(launcher, (struct order){START, (uint32_t)number}, fds, err) == 0)
        return 0;
    /* It may have started, and only its descriptors have failed to arrive. */
    struct error ignored;
    launcher_stop(launcher, number, &ignored);
    return -1;
}

void launcher_stop(struct launcher *launcher, size_t number, struct error *ending)
{
    ask(launcher, (struct order){STOP, (uint32_t)number}, NULL, ending);
}
