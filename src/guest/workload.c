/* Becoming a workload process. */
#include "guest/workload.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/io.h"
#include "base/util.h"
#include "guest/shortage.h"
#include "wire/messages.h"

#define OPEN_FILES 8192

static int lower_limit(unsigned resource, rlim_t soft, rlim_t hard, struct error *err)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0) {
        limit.rlim_max = MIN(limit.rlim_max, hard);
        limit.rlim_cur = MIN(limit.rlim_max, soft);
        if (setrlimit(resource, &limit) == 0)
            return 0;
    }
    return error_errno(err, "set resource limit %u", resource);
}

static int take_limits(const struct workload *workload, const struct packet_fds *cgroup,
                       struct error *err)
{
    for (size_t i = 0; i < cgroup->count; i++)
        if (io_write_all(cgroup->fd[i], "0", 1, err) < 0)
            return error_wrap(err, "join the workload's cgroup");

    /* DATA, not AS: Node and the JVM reserve far more address space than they use. */
    rlim_t memory = (rlim_t)workload->memory_bytes;
    rlim_t pids = (rlim_t)workload->pids;
    if (!cgroup->count && lower_limit(RLIMIT_DATA, memory, memory, err) < 0)
        return -1;
    /* It counts by uid, which all the pods of a node share. */
    if (!cgroup->count && !workload->in_pod && lower_limit(RLIMIT_NPROC, pids, pids, err) < 0)
        return -1;
    /* A host that pipes core dumps to a program ignores a limit of 0, but honours 1. */
    if (lower_limit(RLIMIT_CORE, 1, RLIM_INFINITY, err) < 0)
        return -1;
    /* The service's user may be allowed real-time priority, which no CPU quota holds back. */
    if (lower_limit(RLIMIT_RTPRIO, 0, 0, err) < 0 || lower_limit(RLIMIT_NICE, 0, 0, err) < 0)
        return -1;
    return lower_limit(RLIMIT_NOFILE, OPEN_FILES, OPEN_FILES, err);
}

/* When all workers together run out of memory, a workload dies before any guest does. */
static int stand_first_for_oom(struct error *err)
{
    /* Only a dumpable process owns its files in /proc. Our capabilities keep tracers away. */
    if (prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) < 0)
        return error_errno(err, "become dumpable");
    if (io_write_control(AT_FDCWD, "/proc/self/oom_score_adj", "1000", err) < 0)
        return -1;
    return prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 ? error_errno(err, "become undumpable") : 0;
}

static int drop_privileges(const struct workload *workload, struct error *err)
{
    uint64_t within_reach = workload->sudo ? WORKLOAD_CAPS : 0;
    uint64_t held = workload->as_root ? within_reach : 0;
    if (creds_bound_caps(within_reach, err) < 0 ||
        (workload->has_root && creds_become(held ? 0 : WORKLOAD_ID, err) < 0) ||
        creds_set_caps(held, held, 0, err) < 0)
        return -1;
    if (!workload->sudo && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_errno(err, "set no_new_privs");
    return 0;
}

int workload_enter_folder(const struct workload *workload, struct error *err)
{
    /* The user may have removed them. */
    const char *folder = *workload->workdir ? workload->workdir : SANDBOX_HOME;
    if (chdir(folder) < 0 &&
        (is_shortage(errno) || (chdir(SANDBOX_HOME) < 0 && (is_shortage(errno) || chdir("/") < 0))))
        return error_errno(err, "enter %s", folder);
    return 0;
}

int workload_enter(const struct workload *workload, const struct packet_fds *cgroup, const int *fds,
                   int fd_count, struct error *err)
{
    /* The descriptors go while the privileges still keep other workload processes away. */
    if (take_limits(workload, cgroup, err) < 0 || io_arrange_fds(fds, fd_count, err) < 0)
        return -1;
    /* In a pod there is nothing to drop, and nothing would keep tracers from a dumpable child. */
    if (!workload->in_pod && (stand_first_for_oom(err) < 0 || drop_privileges(workload, err) < 0))
        return -1;
    if (setsid() < 0)
        return error_errno(err, "start a session");
    if (workload_enter_folder(workload, err) < 0)
        return -1;

    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    return 0;
}
