/* The service's cgroup tree: finding where it may go, making it, and clearing it away. */
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include "base/io.h"
#include "base/random.h"
#include "base/util.h"
#include "jail/cgroup_find.h"
#include "jail/cgroup_state.h"

#define PREFIX "berth."
#define DIR_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)
#define PROC_FILE_MAX (16 * MIB)
#define TREE_DEPTH 2

static const char *const controller_names[CONTROLLER_COUNT] = {"memory", "pids", "cpu"};

static int add_hierarchy(struct cgroup_tree *tree, enum controller_id id, const char *path,
                         struct error *err)
{
    cleanup_close int start = open(path, DIR_FLAGS);
    struct stat status;
    if (start < 0 || fstat(start, &status) < 0 || access(path, W_OK) < 0)
        return error_errno(err, "the cgroup %s is not delegated to this user", path);

    for (size_t i = 0; i < tree->count; i++) {
        struct stat other;
        if (fstat(tree->hierarchies[i].start, &other) == 0 && other.st_dev == status.st_dev) {
            tree->of[id] = &tree->hierarchies[i];
            return 0;
        }
    }
    tree->of[id] = &tree->hierarchies[tree->count++];
    *tree->of[id] = (struct hierarchy){take_fd(&start), -1, -1};
    return 0;
}

static int find_hierarchies(struct cgroup_tree *tree, struct error *err)
{
    cleanup_buf struct buf cgroups = {0};
    cleanup_buf struct buf mounts = {0};
    if (io_read_file(AT_FDCWD, "/proc/self/cgroup", PROC_FILE_MAX, &cgroups, err) < 0 ||
        io_read_file(AT_FDCWD, "/proc/self/mountinfo", PROC_FILE_MAX, &mounts, err) < 0)
        return -1;

    cleanup_buf struct buf path = {0};
    cleanup_buf struct buf offered = {0};
    tree->v2 = !cgroup_find(cgroups.data, mounts.data, "memory", &path);
    if (tree->v2) {
        if (!cgroup_find(cgroups.data, mounts.data, NULL, &path))
            return error_set(err, ERROR_INTERNAL, "no cgroup file system is mounted");
        cleanup_close int start = open(path.data, DIR_FLAGS);
        if (io_read_file(start, "cgroup.controllers", KIB, &offered, err) < 0)
            return -1;
    }

    for (enum controller_id id = 0; id < CONTROLLER_COUNT; id++) {
        const char *name = controller_names[id];
        if (!tree->v2)
            buf_truncate(&path, 0);
        bool there = tree->v2 ? cgroup_list_has(buf_text(&offered), name)
                              : cgroup_find(cgroups.data, mounts.data, name, &path);
        int result = there ? add_hierarchy(tree, id, path.data, err)
                           : error_set(err, ERROR_INTERNAL,
                                       "the %s controller is not offered to this cgroup", name);
        /* Before version 252, systemd gave users memory and pids but not cpu. */
        if (result < 0 && id != CPU)
            return -1;
    }
    return 0;
}

static void remove_subtree(int parent, const char *name, int depth) /* NOLINT(misc-no-recursion) */
{
    cleanup_dir DIR *dir = depth ? io_open_listing(parent, name, O_NOFOLLOW) : NULL;
    for (const struct dirent *entry; dir && (entry = readdir(dir));)
        if (entry->d_type == DT_DIR && entry->d_name[0] != '.')
            remove_subtree(dirfd(dir), entry->d_name, depth - 1);
    struct error ignored; /* The next start tries again. */
    cgroup_rmdir(parent, name, &ignored);
}

static bool is_tree_name(const struct cgroup_tree *tree, const char *name)
{
    size_t digits = sizeof tree->name - sizeof PREFIX;
    return strncmp(name, PREFIX, strlen(PREFIX)) == 0 && strlen(name) == sizeof tree->name - 1 &&
           strspn(name + strlen(PREFIX), "0123456789abcdef") == digits;
}

/* A tree whose lock can be had belongs to no living service. */
static void remove_abandoned(const struct cgroup_tree *tree, int start)
{
    cleanup_dir DIR *dir = io_open_listing(start, ".", 0);
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        if (!is_tree_name(tree, entry->d_name) || faccessat(start, entry->d_name, W_OK, 0) < 0)
            continue;
        cleanup_close int top = openat(start, entry->d_name, DIR_FLAGS);
        if (top >= 0 && flock(top, LOCK_EX | LOCK_NB) == 0)
            remove_subtree(start, entry->d_name, TREE_DEPTH);
    }
}

static int make_top(const struct cgroup_tree *tree, struct hierarchy *hierarchy, struct error *err)
{
    /* Between our mkdir and our lock, a service that is also starting may take the new folder for
     * an abandoned one. Then making workers/ fails with ENOENT, and we begin again. */
    for (int tries = 0; tries < 10; tries++) {
        close_fd(&hierarchy->top);
        if (mkdirat(hierarchy->start, tree->name, 0755) < 0)
            break;
        hierarchy->top = openat(hierarchy->start, tree->name, DIR_FLAGS);
        if (hierarchy->top >= 0 && flock(hierarchy->top, LOCK_EX) == 0 &&
            mkdirat(hierarchy->top, "workers", 0755) == 0 &&
            (hierarchy->workers = openat(hierarchy->top, "workers", DIR_FLAGS)) >= 0 &&
            mkdirat(hierarchy->workers, "guests", 0755) == 0)
            return 0;
        if (errno != ENOENT && errno != ENODEV)
            break;
    }
    return error_errno(err, "create the cgroup %s", tree->name);
}

static int switch_controllers(const struct cgroup_tree *tree, int dir, char sign, struct error *err)
{
    cleanup_buf struct buf change = {0};
    for (int id = 0; id < CONTROLLER_COUNT; id++)
        if (tree->of[id])
            buf_printf(&change, "%c%s ", sign, controller_names[id]);
    return io_write_control(dir, "cgroup.subtree_control", buf_text(&change), err);
}

static int enable_v2(struct cgroup_tree *tree, struct error *err)
{
    const struct hierarchy *only = &tree->hierarchies[0];
    if (switch_controllers(tree, only->start, '+', err) < 0) {
        if (err->errnum != EBUSY)
            return -1;
        if (mkdirat(only->top, "service", 0755) < 0)
            return error_errno(err, "create the cgroup %s/service", tree->name);
        if (io_write_control(only->top, "service/cgroup.procs", "0", err) < 0)
            return -1;
        tree->moved = true;
        if (switch_controllers(tree, only->start, '+', err) < 0)
            return error_set(err, ERROR_INTERNAL, "this cgroup is shared with other processes");
    }
    if (switch_controllers(tree, only->top, '+', err) < 0)
        return -1;
    return switch_controllers(tree, only->workers, '+', err);
}

/* Undoes the move into service/, for the service and whatever it has forked. */
static void move_back(const struct cgroup_tree *tree)
{
    const struct hierarchy *only = &tree->hierarchies[0];
    struct error ignored;
    switch_controllers(tree, only->workers, '-', &ignored);
    switch_controllers(tree, only->top, '-', &ignored);
    switch_controllers(tree, only->start, '-', &ignored);

    cleanup_buf struct buf pids = {0};
    io_read_file(only->top, "service/cgroup.procs", PROC_FILE_MAX, &pids, &ignored);
    char *rest = pids.data;
    for (const char *pid; (pid = strsep(&rest, "\n")) && *pid;)
        io_write_control(only->start, "cgroup.procs", pid, &ignored);
}

/* The number after `key` in a file, or INT64_MAX if there is none, as in "max". */
static int64_t read_bound(int dir, const char *path, const char *key)
{
    cleanup_buf struct buf text = {0};
    struct error ignored;
    const char *at =
        io_read_file(dir, path, MIB, &text, &ignored) < 0 ? NULL : strstr(text.data, key);
    int64_t value = at ? strtoll(at + strlen(key), NULL, 10) : 0;
    return value > 0 ? value : INT64_MAX;
}

/* The least of `most` and what `file` says in the cgroup `start` and in those above it. */
static int64_t tightest_bound(int start, const char *file, int64_t most)
{
    cleanup_close int dir = openat(start, ".", DIR_FLAGS);
    while (dir >= 0 && faccessat(dir, file, F_OK, 0) == 0) {
        int64_t bound = read_bound(dir, file, "");
        most = MIN(most, bound);
        cleanup_close int child = take_fd(&dir);
        dir = openat(child, "..", DIR_FLAGS);
    }
    return most;
}

static int64_t memory_on_offer(const struct cgroup_tree *tree)
{
    struct sysinfo host;
    int64_t bytes = sysinfo(&host) < 0 ? INT64_MAX : (int64_t)host.totalram * host.mem_unit;
    int start = tree->of[MEMORY]->start;
    if (tree->v2)
        return tightest_bound(start, "memory.max", bytes);
    int64_t bound = read_bound(start, "memory.stat", "hierarchical_memory_limit ");
    return MIN(bytes, bound);
}

/* By default systemd lets a unit have 15% of the host's, and the service needs threads too. */
static int64_t pids_on_offer(const struct cgroup_tree *tree)
{
    int64_t pids = read_bound(AT_FDCWD, "/proc/sys/kernel/pid_max", "");
    int64_t threads = read_bound(AT_FDCWD, "/proc/sys/kernel/threads-max", "");
    return tightest_bound(tree->of[PIDS]->start, "pids.max", MIN(pids, threads));
}

static int bound_all_workers(struct cgroup_tree *tree, int64_t total_memory, struct error *err)
{
    tree->total_memory = total_memory ? total_memory : memory_on_offer(tree) / 4 * 3;
    if (cgroup_set_memory(tree, tree->of[MEMORY]->workers, tree->total_memory, err) < 0)
        return -1;
    return cgroup_set(tree->of[PIDS]->workers, "pids.max", pids_on_offer(tree) / 2, err);
}

static int build(struct cgroup_tree *tree, int64_t total_memory, struct error *err)
{
    memcpy(tree->name, PREFIX, sizeof PREFIX);
    if (random_hex(tree->name + strlen(PREFIX), sizeof tree->name - strlen(PREFIX), err) < 0 ||
        find_hierarchies(tree, err) < 0)
        return -1;
    for (size_t i = 0; i < tree->count; i++) {
        remove_abandoned(tree, tree->hierarchies[i].start);
        if (make_top(tree, &tree->hierarchies[i], err) < 0)
            return -1;
    }
    if (tree->v2 && enable_v2(tree, err) < 0)
        return -1;
    return bound_all_workers(tree, total_memory, err);
}

int cgroup_tree_create(int64_t total_memory_bytes, struct cgroup_tree **out, struct error *err)
{
    struct cgroup_tree *tree = calloc(1, sizeof *tree);
    if (!tree)
        return error_no_memory(err);
    if (build(tree, total_memory_bytes, err) < 0) {
        cgroup_tree_remove(tree);
        return -1;
    }
    *out = tree;
    return 0;
}

void cgroup_tree_remove(struct cgroup_tree *tree)
{
    if (tree && tree->moved)
        move_back(tree);
    for (size_t i = 0; tree && i < tree->count; i++)
        if (tree->hierarchies[i].top >= 0)
            remove_subtree(tree->hierarchies[i].start, tree->name, TREE_DEPTH);
    cgroup_tree_forget(tree);
}

void cgroup_tree_forget(struct cgroup_tree *tree)
{
    for (size_t i = 0; tree && i < tree->count; i++) {
        close_fd(&tree->hierarchies[i].start);
        close_fd(&tree->hierarchies[i].top);
        close_fd(&tree->hierarchies[i].workers);
    }
    free(tree);
}

int cgroup_tree_version(const struct cgroup_tree *tree)
{
    return tree->v2 ? 2 : 1;
}

bool cgroup_tree_limits_cpu(const struct cgroup_tree *tree)
{
    return tree->of[CPU] != NULL;
}

int64_t cgroup_tree_total_memory(const struct cgroup_tree *tree)
{
    return tree->total_memory;
}
