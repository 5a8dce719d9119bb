/* One worker's cgroup. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/util.h"
#include "jail/cgroup_state.h"

#define CPU_PERIOD_US 100000
#define RMDIR_PATIENCE_MS 2000

int cgroup_set(int dir, const char *file, int64_t value, struct error *err)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, value);
    return io_write_control(dir, file, text, err);
}

int cgroup_set_memory(const struct cgroup_tree *tree, int dir, int64_t bytes, struct error *err)
{
    if (cgroup_set(dir, tree->v2 ? "memory.max" : "memory.limit_in_bytes", bytes, err) < 0)
        return -1;
    int result = tree->v2 ? cgroup_set(dir, "memory.swap.max", 0, err)
                          : cgroup_set(dir, "memory.memsw.limit_in_bytes", bytes, err);
    /* The file is absent where swap is not accounted. */
    return result < 0 && err->errnum != ENOENT ? -1 : 0;
}

int cgroup_rmdir(int dir, const char *name, struct error *err)
{
    int64_t deadline = clock_now_ms() + RMDIR_PATIENCE_MS;
    while (unlinkat(dir, name, AT_REMOVEDIR) < 0 && errno != ENOENT) {
        if (errno != EBUSY || clock_now_ms() > deadline)
            return error_errno(err, "remove the cgroup %s", name);
        usleep(1000);
    }
    return 0;
}

static int set_cpu(const struct cgroup_tree *tree, int dir, int64_t millicpus, struct error *err)
{
    int64_t quota = millicpus * CPU_PERIOD_US / 1000;
    if (tree->v2)
        return cgroup_set(dir, "cpu.max", quota, err);
    /* v1 refuses a quota above an ancestor's, which then bounds the worker more tightly. */
    return cgroup_set(dir, "cpu.cfs_quota_us", quota, err) < 0 && err->errnum != EINVAL ? -1 : 0;
}

static int add_fd(struct packet_fds *fds, int dir, const char *path, int flags, struct error *err)
{
    int fd = openat(dir, path, flags | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "open %s", path);
    fds->fd[fds->count++] = fd;
    return 0;
}

static int open_counters(const struct cgroup_tree *tree, const int dirs[CONTROLLER_COUNT],
                         struct packet_fds *fds, struct error *err)
{
    const char *kills = tree->v2 ? "memory.events" : "memory.oom_control";
    const char *full = tree->v2 ? "memory.events" : "memory.memsw.failcnt";
    if (faccessat(dirs[MEMORY], full, F_OK, 0) < 0)
        full = "memory.failcnt";
    if (add_fd(fds, dirs[MEMORY], kills, O_RDONLY, err) < 0 ||
        add_fd(fds, dirs[MEMORY], full, O_RDONLY, err) < 0 ||
        add_fd(fds, dirs[PIDS], "pids.events", O_RDONLY, err) < 0)
        return -1;
    return tree->of[CPU] ? add_fd(fds, dirs[CPU], "cpu.stat", O_RDONLY, err) : 0;
}

static int worker_dir_name(const char *name, struct buf *out, struct error *err)
{
    buf_printf(out, "w-%s", name);
    return buf_check(out, err);
}

int cgroup_worker_create(struct cgroup_tree *tree, const char *name,
                         const struct jail_limits *limits, struct cgroup_access *access,
                         struct error *err)
{
    cleanup_buf struct buf dir_name = {0};
    if (worker_dir_name(name, &dir_name, err) < 0)
        return -1;

    const char *own = tree->v2 ? "cgroup.procs" : "tasks";
    const char *guests = tree->v2 ? "guests/cgroup.procs" : "guests/tasks";
    cleanup_fds struct packet_fds made = {0};
    for (size_t i = 0; i < tree->count; i++) {
        int workers = tree->hierarchies[i].workers;
        if (mkdirat(workers, dir_name.data, 0755) < 0)
            return error_errno(err, "create the cgroup %s", dir_name.data);
        if (add_fd(&made, workers, dir_name.data, O_PATH, err) < 0 ||
            add_fd(&access->join_workload, made.fd[i], own, O_WRONLY, err) < 0 ||
            add_fd(&access->join_guests, workers, guests, O_WRONLY, err) < 0)
            return -1;
    }

    int dirs[CONTROLLER_COUNT];
    for (int id = 0; id < CONTROLLER_COUNT; id++)
        dirs[id] = tree->of[id] ? made.fd[tree->of[id] - tree->hierarchies] : -1;
    if (cgroup_set_memory(tree, dirs[MEMORY], limits->memory_bytes, err) < 0 ||
        cgroup_set(dirs[PIDS], "pids.max", limits->pids, err) < 0 ||
        (tree->of[CPU] && set_cpu(tree, dirs[CPU], limits->millicpus, err) < 0))
        return -1;
    return open_counters(tree, dirs, &access->counters, err);
}

int cgroup_worker_remove(struct cgroup_tree *tree, const char *name, struct error *err)
{
    cleanup_buf struct buf dir_name = {0};
    if (worker_dir_name(name, &dir_name, err) < 0)
        return -1;
    for (size_t i = 0; i < tree->count; i++)
        if (cgroup_rmdir(tree->hierarchies[i].workers, dir_name.data, err) < 0)
            return -1;
    return 0;
}

void cgroup_access_close(struct cgroup_access *access)
{
    packet_fds_close(&access->join_workload);
    packet_fds_close(&access->join_guests);
    packet_fds_close(&access->counters);
}
