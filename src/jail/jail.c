/* Starting and destroying a jail, as the controller sees it.
 *
 *     controller thread                    first process (init.c)
 *       claim ids, make the cgroup
 *       clone ---------------------------> waits
 *       write id maps, idmap /usr
 *       "go on" -------------------------> mounts, network, seccomp, capabilities
 *       waits <--------------------------- an error, or the end of file that exec brings */
#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/creds.h"
#include "base/log.h"
#include "base/util.h"
#include "jail/jail_state.h"
#include "jail/mounts.h"
#include "jail/skeleton.h"
#include "jail/stage.h"

#define START_PATIENCE_MS 30000
#define DEATH_PATIENCE_MS 30000
#define OUTSIDE_DISK_BYTES (64 * (int64_t)MIB)

/* OpenSSL, Python's tempfile and others notice a fork by a change of pid. A kernel gets one of a
 * new jail's first pids, so the zygote must not have one of those. */
#define OUTSIDE_PID 299

struct jail {
    struct jail_host *host;
    char *cgroup_name; /* or NULL */
    uid_t first_id;    /* or 0 */
    int pidfd;         /* or -1 */
};

static pid_t clone_process(uint64_t namespaces, pid_t wanted_pid, int *pidfd)
{
    struct clone_args args = {.flags = namespaces | CLONE_PIDFD,
                              .pidfd = (uintptr_t)pidfd,
                              .exit_signal = SIGCHLD,
                              .set_tid = wanted_pid ? (uintptr_t)&wanted_pid : 0,
                              .set_tid_size = wanted_pid != 0};
    return (pid_t)syscall(SYS_clone3, &args, sizeof args);
}

static pid_t clone_first_process(struct jail *jail, struct init_plan *plan, struct error *err)
{
    const uint64_t shared = CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS;
    bool privileged = jail->host->config.privileged;
    int pidfd = -1;
    pid_t pid;
    if (plan->outside) {
        pid_t wanted = OUTSIDE_PID;
        do
            pid = clone_process(shared, wanted++, &pidfd);
        while (pid < 0 && errno == EEXIST);
    } else {
        /* A user namespace belongs to its maker's effective uid. This changes one thread's, and the
         * host's secure bits let it keep its capabilities. */
        if (privileged && syscall(SYS_setresuid, -1, jail->host->owner, -1) < 0)
            return error_errno(err, "take the id %u", jail->host->owner);
        pid = clone_process(shared | CLONE_NEWUSER | CLONE_NEWPID, 0, &pidfd);
        if (privileged && pid != 0)
            syscall(SYS_setresuid, -1, 0, -1);
    }
    if (pid == 0)
        init_main(plan);
    if (pid < 0)
        return error_errno(err, "make the jail's namespaces");
    jail->pidfd = pidfd;
    return pid;
}

static int write_id_maps(const struct jail *jail, int proc, struct error *err)
{
    /* Unprivileged, the controller is id 0 of its own user namespace, and has no other. */
    const struct id_map range = {0, jail->first_id, jail->first_id, ID_RANGE_SIZE, false};
    const struct id_map one = {JAIL_USER_ID, 0, 0, 1, false};
    return creds_map_ids(proc, jail->first_id ? &range : &one, err);
}

static int idmap_usr(int user, struct packet_fds *out, struct error *err)
{
    cleanup_close int tree = open_tree(AT_FDCWD, "/usr", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    struct mount_attr change = {.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (unsigned)user};
    if (tree < 0 || mount_setattr(tree, "", AT_EMPTY_PATH, &change, sizeof change) < 0)
        return error_errno(err, "make an idmapped mount of /usr");
    out->fd[out->count++] = take_fd(&tree);
    return 0;
}

/* Fills `passed` with the mounts of the layers, and then of /usr if that is idmapped. */
static int give_ids(const struct jail *jail, pid_t pid, const struct jail_layers *layers,
                    struct packet_fds *passed, struct error *err)
{
    struct jail_host *host = jail->host;
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", pid);
    cleanup_close int proc = open(path, O_PATH | O_CLOEXEC);
    if (proc < 0)
        return error_errno(err, "open %s", path);
    if (write_id_maps(jail, proc, err) < 0)
        return -1;

    cleanup_close int user = -1;
    bool idmaps = host->features.sudo || host->idmaps_layers;
    if (idmaps && (user = openat(proc, "ns/user", O_RDONLY | O_CLOEXEC)) < 0)
        return error_errno(err, "open the jail's user namespace");
    int mapped = layers_detach(layers, user, passed, err);
    if (mapped < 0)
        return -1;
    if (!mapped && !atomic_exchange(&host->warned_of_idmap, true))
        log_warn(
            "the state folder's file system has no idmapped mounts, so sandboxes cannot change "
            "a template's files or use its sudo; put it on ext4, XFS or Btrfs");
    bool on_host = !layers->count || layers->over_host;
    return host->features.sudo && on_host ? idmap_usr(user, passed, err) : 0;
}

static int check_layers(const struct rootfs_spec *rootfs, struct error *err)
{
    bool touch_usr;
    if (layers_check(&rootfs->layers, &touch_usr, err) < 0)
        return -1;
    if (touch_usr && rootfs->layers.over_host && !rootfs->usr_layered)
        return error_set(err, ERROR_UNAVAILABLE,
                         "something is mounted below /usr, so an ordinary user cannot lay a "
                         "template over it; start Berth as root, or import a whole image");
    return 0;
}

static int launch(struct jail *jail, struct init_plan *plan, struct error *err)
{
    cleanup_close int ours = -1;
    if (check_layers(&plan->rootfs, err) < 0 || packet_pair(&ours, &plan->parent, err) < 0)
        return -1;
    pid_t pid = clone_first_process(jail, plan, err);
    close_fd(&plan->parent);

    cleanup_fds struct packet_fds passed = {0};
    const struct jail_layers *layers = &plan->rootfs.layers;
    if (pid < 0 || (plan->outside ? layers_detach(layers, -1, &passed, err)
                                  : give_ids(jail, pid, layers, &passed, err)) < 0)
        return -1;
    if (packet_send_outcome(ours, NULL, &passed) < 0)
        return error_set(err, ERROR_INTERNAL, "the jail's first process died at once");
    packet_receive_outcome(ours, NULL, clock_now_ms() + START_PATIENCE_MS, err);
    return err->kind == ERROR_LOST ? 0 : -1;
}

static int start_inside(struct jail *jail, const char *name, const struct jail_program *program,
                        struct cgroup_access *cgroup, struct error *err)
{
    struct jail_host *host = jail->host;
    char skeleton[sizeof STAGE_BASE + 16] = STAGE_BASE;
    if (host->ranges) {
        if (id_ranges_claim(host->ranges, &jail->first_id, err) < 0 ||
            skeleton_for_range(jail->first_id, err) < 0)
            return -1;
        snprintf(skeleton, sizeof skeleton, STAGE_SKELETON "/%u", jail->first_id);
    }
    if (host->config.cgroups) {
        if (!(jail->cgroup_name = strdup(name)))
            return error_no_memory(err);
        if (cgroup_worker_create(host->config.cgroups, name, &host->config.limits, cgroup, err) < 0)
            return -1;
    }
    struct init_plan plan = {.host = host,
                             .program = program,
                             .cgroup = cgroup,
                             .rootfs = {.skeleton = skeleton,
                                        .disk_bytes = host->config.limits.disk_bytes,
                                        .home_owner = JAIL_USER_ID,
                                        .usr_layered = host->features.usr_writable,
                                        .set_uid = host->features.sudo}};
    if (program)
        plan.rootfs.layers = program->layers;
    return launch(jail, &plan, err);
}

static struct jail *jail_new(struct jail_host *host)
{
    struct jail *jail = malloc(sizeof *jail);
    if (jail)
        *jail = (struct jail){.host = host, .pidfd = -1};
    return jail;
}

static int finish_start(struct jail *jail, int result, struct jail **out)
{
    struct error ignored;
    if (result == 0)
        *out = jail;
    else if (jail_destroy(jail, &ignored) < 0)
        return -1;
    return result;
}

int jail_start(struct jail_host *host, const char *name, const struct jail_program *program,
               struct cgroup_access *cgroup, struct jail **out, struct error *err)
{
    struct jail *jail = jail_new(host);
    if (!jail)
        return error_no_memory(err);
    return finish_start(jail, start_inside(jail, name, program, cgroup, err), out);
}

int jail_start_outside(struct jail_host *host, const struct jail_program *program,
                       struct jail **out, struct error *err)
{
    struct jail *jail = jail_new(host);
    if (!jail)
        return error_no_memory(err);
    struct init_plan plan = {.host = host,
                             .program = program,
                             .outside = true,
                             .rootfs = {.skeleton = STAGE_BASE,
                                        .disk_bytes = OUTSIDE_DISK_BYTES,
                                        .home_owner = host->owner,
                                        .usr_layered = host->features.usr_writable,
                                        .layers = program->layers}};
    return finish_start(jail, launch(jail, &plan, err), out);
}

int jail_pidfd(const struct jail *jail)
{
    return jail->pidfd;
}

int jail_destroy(struct jail *jail, struct error *err)
{
    /* PID 1 can be reaped only when every other process of its namespace has been. */
    if (jail->pidfd >= 0) {
        syscall(SYS_pidfd_send_signal, jail->pidfd, SIGKILL, NULL, 0);
        struct pollfd exited = {.fd = jail->pidfd, .events = POLLIN};
        if (clock_poll(&exited, 1, clock_now_ms() + DEATH_PATIENCE_MS) <= 0)
            return error_set(err, ERROR_TIMEOUT, "the jail's processes have not ended");
        siginfo_t info;
        waitid(P_PIDFD, (id_t)jail->pidfd, &info, WEXITED);
        close_fd(&jail->pidfd);
    }
    if (jail->cgroup_name &&
        cgroup_worker_remove(jail->host->config.cgroups, jail->cgroup_name, err) < 0)
        return -1;
    if (jail->first_id)
        id_ranges_release(jail->host->ranges, jail->first_id);
    free(jail->cgroup_name);
    free(jail);
    return 0;
}
