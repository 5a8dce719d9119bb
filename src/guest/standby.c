/* Both ends of the standby's one order. */
#include "guest/standby.h"

#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/util.h"
#include "guest/setup.h"

#define ORDER_FD 3

enum {
    HOME,
    CWD,
    ARGV
};

static bool add_string(struct standby_order *order, const char *string)
{
    size_t size = string ? strlen(string) + 1 : 0;
    if (order->count == ARRAY_SIZE(order->strings) || size > sizeof order->text - order->length)
        return false;
    order->strings[order->count++] =
        string ? memcpy(order->text + order->length, string, size) : NULL;
    order->length += size;
    return true;
}

static bool add_vector(struct standby_order *order, char *const vector[])
{
    for (; *vector; vector++)
        if (!add_string(order, *vector))
            return false;
    return add_string(order, NULL);
}

static bool write_order(struct standby_order *order, char *const argv[], char *const envp[],
                        const struct spawn_options *options)
{
    order->reports = options->reports;
    if (options->root || !add_string(order, options->home) || !add_string(order, options->cwd) ||
        !add_vector(order, argv))
        return false;
    order->envp_at = order->count;
    return add_vector(order, envp);
}

#define LOCALE(category) "/usr/lib/locale/C.utf8/LC_" category

/* A jail's overlays are new, so the first lookup of each name goes through every layer. It does not
 * list the folder: under a sanitizer, the workload's rlimit leaves no room to allocate. */
static void look_up_usual_names(void)
{
    static const char *const names[] = {
        BASH_PATH,
        "/etc/ld.so.cache",
        "/usr/share/locale/locale.alias",
        LOCALE("ADDRESS"),
        LOCALE("COLLATE"),
        LOCALE("CTYPE"),
        LOCALE("IDENTIFICATION"),
        LOCALE("MEASUREMENT"),
        LOCALE("MESSAGES"),
        LOCALE("MONETARY"),
        LOCALE("NAME"),
        LOCALE("NUMERIC"),
        LOCALE("PAPER"),
        LOCALE("TELEPHONE"),
        LOCALE("TIME"),
    };
    struct stat unused;
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        stat(names[i], &unused);
}

_Noreturn static void stand_by(struct standby_order *order, const struct workload *workload,
                               const struct packet_fds *cgroup, int socket)
{
    const int own[] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, [ORDER_FD] = socket};
    struct packet_fds fds = {0};
    struct error err;
    exec_set_signals(SIG_DFL);
    prctl(PR_SET_NAME, "berth-standby", 0, 0, 0);
    if (workload_enter(workload, cgroup, own, ARRAY_SIZE(own), &err) < 0)
        _exit(127);
    look_up_usual_names();
    if (packet_send_outcome(ORDER_FD, NULL, NULL) < 0 ||
        packet_receive(ORDER_FD, order, sizeof *order, &fds, NO_DEADLINE, &err) < 0)
        _exit(127);
    /* The folder again, since it may have been replaced meanwhile. */
    if (io_arrange_fds(fds.fd, (int)fds.count, &err) < 0 ||
        workload_enter_folder(workload, &err) < 0)
        exec_fail(&err);
    exec_program(workload, (int)fds.count, order->strings + ARGV, order->strings + order->envp_at,
                 &(struct spawn_options){.home = order->strings[HOME],
                                         .cwd = order->strings[CWD],
                                         .reports = order->reports});
}

void standby_start(struct standby *standby, const struct workload *workload,
                   const struct packet_fds *cgroup)
{
    cleanup_close int ours = -1;
    cleanup_close int theirs = -1;
    struct error ignored;
    pid_t pid = packet_pair(&ours, &theirs, &ignored) < 0 ? -1 : fork();
    if (pid == 0)
        stand_by(&standby->order, workload, cgroup, theirs);
    if (pid > 0) {
        standby->pid = pid;
        standby->socket = take_fd(&ours);
    }
}

pid_t standby_order(struct standby *standby, const struct packet_fds *fds, char *const argv[],
                    char *const envp[], const struct spawn_options *options)
{
    if (standby->socket < 0)
        return 0;
    struct standby_order *order = &standby->order;
    struct error ignored;
    pid_t pid = 0;
    /* Only one that has said that it is ready: a failure before that would reach nobody. */
    if (standby->pid && write_order(order, argv, envp, options) &&
        packet_receive_outcome(standby->socket, NULL, clock_now_ms(), &ignored) == 0 &&
        packet_send(standby->socket, order, sizeof *order, fds, &ignored) == 0) {
        pid = standby->pid;
        standby->pid = 0;
    }
    standby_dismiss(standby);
    return pid;
}

void standby_dismiss(struct standby *standby)
{
    if (standby->pid && standby->socket >= 0)
        kill(standby->pid, SIGKILL);
    close_fd(&standby->socket);
}
