/* A jail's first process, from clone to exec. */
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/util.h"
#include "jail/jail_state.h"
#include "jail/mounts.h"
#include "jail/stage.h"

#define HOST_NAME "sandbox"

static int join(const struct packet_fds *cgroup, struct error *err)
{
    for (size_t i = 0; i < cgroup->count; i++)
        if (io_write_all(cgroup->fd[i], "0", 1, err) < 0)
            return error_wrap(err, "join a cgroup");
    return 0;
}

/* The namespace's root is the cgroup we are in when we make it. That should be the workload's, so
 * that the workload sees no name above its own. */
static int settle_in_cgroups(const struct cgroup_access *cgroup, struct error *err)
{
    if (join(&cgroup->join_workload, err) < 0)
        return -1;
    if (unshare(CLONE_NEWCGROUP) < 0)
        return error_errno(err, "make a cgroup namespace");
    return join(&cgroup->join_guests, err);
}

static int set_up_network(struct error *err)
{
    cleanup_close int any = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    if (any < 0 || ioctl(any, SIOCSIFFLAGS, &loopback) < 0)
        return error_errno(err, "bring up the loopback interface");
    if (sethostname(HOST_NAME, strlen(HOST_NAME)) < 0 || setdomainname("", 0) < 0)
        return error_errno(err, "set the host name");
    return 0;
}

/* Ambient, because a program that is not the jail's root would lose them in the exec. */
static int keep_only_caps(uint64_t caps, struct error *err)
{
    if (creds_bound_caps(caps, err) < 0 || creds_set_caps(caps, caps, caps, err) < 0)
        return -1;
    for (unsigned long cap = 0; cap < 64; cap++)
        if (caps & CAP_BIT(cap) && prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, cap, 0, 0) < 0)
            return error_errno(err, "keep capability %lu", cap);
    return 0;
}

static int confine_inside(const struct init_plan *plan, struct error *err)
{
    if (filter_load(&plan->host->filter, err) < 0)
        return -1;
    return keep_only_caps(plan->program ? plan->program->caps : 0, err);
}

/* A template's Python may lie anywhere. Imports write caches to these two folders. */
static int seal_root(struct error *err)
{
    if (mount_bind("/home", "/home", 0, 0, err) < 0 || mount_bind("/tmp", "/tmp", 0, 0, err) < 0)
        return -1;
    return mount_restrict("/", 0, MOUNT_ATTR_RDONLY, err);
}

static int confine_outside(const struct init_plan *plan, struct error *err)
{
    /* A forked kernel's /proc/self/exe leads to this mount, so it must not be a way to write. */
    if (mount_restrict("/usr", AT_RECURSIVE, MOUNT_ATTR_RDONLY, err) < 0 ||
        (plan->rootfs.layers.count && seal_root(err) < 0) || creds_bound_caps(0, err) < 0)
        return -1;
    if (prctl(PR_SET_SECUREBITS, 0, 0, 0, 0) < 0)
        return error_errno(err, "clear the secure bits");
    if (plan->host->config.privileged && creds_become(plan->host->owner, err) < 0)
        return -1;
    return creds_set_caps(0, 0, 0, err);
}

/* An ignored or blocked signal would stay so through every exec in the sandbox. */
static void reset_signals(void)
{
    for (int number = 1; number < NSIG; number++)
        sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static int execute(struct init_plan *plan, int executable, int layers, struct error *err)
{
    const struct jail_program *program = plan->program;
    int count = program->fd_count;
    int fds[IO_ARRANGE_MAX];
    memcpy(fds, program->fds, (size_t)count * sizeof fds[0]);
    if (!plan->outside)
        fds[count++] = layers;
    fds[count] = plan->parent;
    fds[count + 1] = executable;
    if (io_arrange_fds(fds, count + 2, err) < 0)
        return -1;
    plan->parent = count;
    if (close_range((unsigned)count, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
        return error_errno(err, "close descriptors");

    reset_signals();
    if (plan->outside)
        execve(program->argv[0], program->argv, program->envp);
    else
        fexecve(count + 1, program->argv, program->envp);
    return error_errno(err, "execute %s", program->argv[0]);
}

static int set_up(struct init_plan *plan, struct error *err)
{
    /* The parent first writes our id maps. */
    struct packet_fds passed = {0};
    if (packet_receive_outcome(plan->parent, &passed, NO_DEADLINE, err) < 0)
        return -1;
    size_t layer_count = plan->rootfs.layers.count;
    plan->rootfs.layer_mounts = passed.fd;
    plan->rootfs.idmapped_usr = passed.count > layer_count ? passed.fd[layer_count] : -1;

    if (!plan->outside && (settle_in_cgroups(plan->cgroup, err) < 0 ||
                           (plan->host->config.privileged && creds_become(0, err) < 0)))
        return -1;
    int executable = open(STAGE_PROGRAM, O_PATH | O_CLOEXEC);
    if (executable < 0 || setsid() < 0)
        return error_errno(err, "prepare to execute");
    int layers = rootfs_enter(&plan->rootfs, err);
    /* A zygote's Python may lie there; see confine_outside. */
    unsigned attributes = plan->outside ? MOUNT_ATTR_RDONLY : 0;
    if (layers < 0 || layers_bind_workdir(&plan->rootfs.layers, attributes, err) < 0 ||
        set_up_network(err) < 0 ||
        (plan->outside ? confine_outside(plan, err) : confine_inside(plan, err)) < 0)
        return -1;
    return plan->program ? execute(plan, executable, layers, err) : 0;
}

_Noreturn void init_main(struct init_plan *plan)
{
    struct error err;
    if (set_up(plan, &err) == 0)
        _exit(0);
    packet_send_outcome(plan->parent, &err, NULL);
    _exit(1);
}
