/* The zygote's loop, a library that its Python loads. It is C so that the interpreter, and with it
 * the memory that every kernel shares, stands still from one fork to the next.
 *
 *     zygote --vfork--> setns --vfork--> in the jail's PID namespace --fork--> kernel
 *
 * setns moves only a caller's children into a PID namespace, and the second step lets the kernel be
 * orphaned there, which makes it the guest's child. Only the last step copies page tables.
 *
 * The middle process is visible in the jail while it shares the zygote's memory. That is why only a
 * jail that has run no user code is ever entered. */
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/util.h"
#include "controller/zygote_image.h"
#include "controller/zygote_protocol.h"
#include "jail/filter.h"

#define ALL_NAMESPACES                                                                         \
    (CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | \
     CLONE_NEWCGROUP)

/* Written by the vforked children, which share it with the zygote. */
struct attempt {
    volatile pid_t pid;
    volatile int errnum;
};

/* Returns true in the kernel, and false in the zygote. */
static bool fork_into(int pidfd, struct attempt *attempt)
{
    /* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    pid_t outer = vfork();
    if (outer == 0) {
        pid_t inner = setns(pidfd, ALL_NAMESPACES) < 0 ? -1 : vfork();
        if (inner == 0) {
            pid_t kernel = fork();
            if (kernel == 0)
                return true;
            attempt->pid = kernel;
            attempt->errnum = errno;
            _exit(0);
        }
        if (inner < 0)
            attempt->errnum = errno;
        else
            waitpid(inner, NULL, 0);
        _exit(0);
    }
    /* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    if (outer < 0)
        attempt->errnum = errno;
    else
        waitpid(outer, NULL, 0);
    return false;
}

static void become_kernel(const struct filter *filter, const struct workload *workload,
                          const struct packet_fds *fds)
{
    struct packet_fds cgroup = {.count = fds->count - ZYGOTE_CGROUP_FDS};
    memcpy(cgroup.fd, fds->fd + ZYGOTE_CGROUP_FDS, cgroup.count * sizeof(int));
    struct error err;
    if (filter_load(filter, &err) < 0 ||
        workload_enter(workload, &cgroup, fds->fd + ZYGOTE_KERNEL_FDS, KERNEL_FD_COUNT, &err) < 0 ||
        prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) < 0)
        _exit(127);
}

static void answer(int socket, const struct attempt *attempt)
{
    struct error err;
    pid_t pid = attempt->pid;
    errno = attempt->errnum;
    if (pid <= 0)
        error_format_errno(&err, "enter the jail");
    if (packet_send_outcome(socket, pid <= 0 ? &err : NULL, NULL) == 0 && pid > 0)
        packet_send(socket, &pid, sizeof pid, NULL, &err);
}

/* Returns 0 in each new kernel, and -1 in the zygote when the controller has gone. */
FOR_PYTHON int berth_zygote_loop(void);

int berth_zygote_loop(void)
{
    struct filter filter;
    struct error err;
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 ||
        packet_receive(ZYGOTE_FD, &filter, sizeof filter, NULL, NO_DEADLINE, &err) < 0)
        return -1;
    if (image_seal(&err) < 0) {
        packet_send_outcome(ZYGOTE_FD, &err, NULL);
        _exit(1);
    }
    if (packet_send_outcome(ZYGOTE_FD, NULL, NULL) < 0)
        return -1;

    for (;;) {
        struct workload workload;
        struct packet_fds fds = {0};
        if (packet_receive(ZYGOTE_FD, &workload, sizeof workload, &fds, NO_DEADLINE, &err) < 0 ||
            fds.count < ZYGOTE_CGROUP_FDS)
            return -1;
        struct attempt attempt = {0};
        if (fork_into(fds.fd[ZYGOTE_PIDFD], &attempt)) {
            become_kernel(&filter, &workload, &fds);
            return 0;
        }
        answer(fds.fd[ZYGOTE_ANSWER], &attempt);
        packet_fds_close(&fds);
    }
}
