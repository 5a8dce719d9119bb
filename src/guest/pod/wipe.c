/* Emptying the writable mounts. base/walk.h would stop at a depth, and at a folder without modes.
 */
#include "guest/pod/wipe.h"

#include <linux/fs.h>
#include <linux/limits.h>
#include <linux/magic.h>
#include <mntent.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/util.h"
#include "base/walk.h"

#define USERS_FLAGS (FS_FL_USER_MODIFIABLE | FS_ENCRYPT_FL)

struct wipe {
    struct buf mounts; /* their paths, each followed by a NUL */
    const char *path;  /* of the one in hand */
    int64_t deadline_ms;
    int64_t removed;
};

/* Called with each mount that is not read-only. */
typedef int mount_visitor(struct wipe *wipe, const struct stat *root, struct error *err);

/* `type` is NULL for all. */
static int list_mounts(const char *type, struct buf *paths, struct error *err)
{
    char line[4 * PATH_MAX];
    FILE *table = setmntent("/proc/self/mounts", "re");
    if (!table)
        return error_errno(err, "read the mount table");
    for (struct mntent mount; getmntent_r(table, &mount, line, sizeof line);)
        if (!type || strcmp(mount.mnt_type, type) == 0)
            buf_append(paths, mount.mnt_dir, strlen(mount.mnt_dir) + 1);
    bool complete = feof(table);
    endmntent(table);
    return complete ? buf_check(paths, err)
                    : error_set(err, ERROR_INTERNAL, "the mount table broke off");
}

static bool is_device(const struct stat *status)
{
    return S_ISCHR(status->st_mode) || S_ISBLK(status->st_mode);
}

/* /proc and /dev/pts hold nothing once every process is gone. */
static bool can_hold_data(const struct statfs *system, const struct stat *root)
{
    return !(system->f_flags & ST_RDONLY) && system->f_type != PROC_SUPER_MAGIC &&
           system->f_type != DEVPTS_SUPER_MAGIC && !is_device(root);
}

static int visit_mounts(struct wipe *wipe, mount_visitor *visit, struct error *err)
{
    cleanup_buf struct buf mounts = {0};
    if (list_mounts(NULL, &mounts, err) < 0)
        return -1;
    wipe->mounts = mounts;
    for (size_t at = 0; at < mounts.length; at += strlen(wipe->path) + 1) {
        struct statfs system;
        struct stat root;
        wipe->path = mounts.data + at;
        if (statfs(wipe->path, &system) < 0 || stat(wipe->path, &root) < 0) {
            if (errno != ENOENT && errno != EACCES) /* Those are out of the user's reach too. */
                return error_errno(err, "examine %s", wipe->path);
        } else if (can_hold_data(&system, &root) && visit(wipe, &root, err) < 0) {
            return error_wrap(err, "%s", wipe->path);
        }
    }
    return 0;
}

/* Whether `name`, within the mount in hand, is a mount that has a turn of its own. */
static bool is_mount(const struct wipe *wipe, const char *name)
{
    size_t length = strlen(wipe->path);
    for (size_t at = 0; at < wipe->mounts.length; at += strlen(wipe->mounts.data + at) + 1) {
        const char *path = wipe->mounts.data + at;
        if (strncmp(path, wipe->path, length) == 0 && path[length] == '/' &&
            strcmp(path + length + 1, name) == 0)
            return true;
    }
    return false;
}

static bool is_ours(const struct stat *status)
{
    return status->st_uid == getuid();
}

static bool user_can_change(int dir, const char *name, const struct stat *status)
{
    return is_ours(status) || faccessat(dir, name, W_OK, 0) == 0;
}

static mode_t plain_mode(const struct stat *root)
{
    return S_ISDIR(root->st_mode) ? 01777 : 0666;
}

/* Returns 1 with the next name, or 0 at the end. */
static int next_name(DIR *folder, const char **name, struct error *err)
{
    const struct dirent *entry;
    errno = 0;
    while ((entry = readdir(folder))) {
        *name = entry->d_name;
        if (strcmp(*name, ".") != 0 && strcmp(*name, "..") != 0)
            return 1;
    }
    return errno ? error_errno(err, "list a folder") : 0;
}

static int open_folder(int dir, const char *name, DIR **folder, struct error *err)
{
    DIR *opened = io_open_listing(dir, name, O_NOFOLLOW);
    if (!opened)
        return error_errno(err, "open a folder");
    close_dir(folder);
    *folder = opened;
    return 0;
}

/* Returns 1 if it is a folder that must be emptied first, and makes that possible. No message has
 * a name in it, since names are the last member's. */
static int remove_one(struct wipe *wipe, int dir, const char *name, struct error *err)
{
    if (clock_now_ms() > wipe->deadline_ms)
        return error_set(err, ERROR_TIMEOUT, "there are too many files to remove in time");
    if (unlinkat(dir, name, 0) == 0 ||
        (errno == EISDIR && unlinkat(dir, name, AT_REMOVEDIR) == 0)) {
        wipe->removed++;
        return 0;
    }
    if ((errno != ENOTEMPTY && errno != EEXIST) || fchmodat(dir, name, 0700, 0) < 0)
        return error_errno(err, "remove a file or folder");
    return 1;
}

/* Holds one descriptor at any depth. The way back is "..", which nobody is there to move. */
static int empty_tree(struct wipe *wipe, int dir, const char *name, struct error *err)
{
    cleanup_dir DIR *folder = NULL;
    if (open_folder(dir, name, &folder, err) < 0)
        return -1;
    for (size_t depth = 1;;) {
        int found = next_name(folder, &name, err);
        int is_full = found > 0 ? remove_one(wipe, dirfd(folder), name, err) : found;
        if (is_full < 0)
            return -1;
        if (found && !is_full)
            continue;
        depth = found ? depth + 1 : depth - 1;
        if (!depth)
            return 0;
        if (open_folder(dirfd(folder), found ? name : "..", &folder, err) < 0)
            return -1;
    }
}

static int empty_root(struct wipe *wipe, struct error *err)
{
    cleanup_dir DIR *root = NULL;
    const char *name;
    int result = open_folder(AT_FDCWD, wipe->path, &root, err);
    while (result == 0 && (result = next_name(root, &name, err)) > 0) {
        result = is_mount(wipe, name) ? 0 : remove_one(wipe, dirfd(root), name, err);
        if (result > 0 && (result = empty_tree(wipe, dirfd(root), name, err)) == 0)
            result = MIN(remove_one(wipe, dirfd(root), name, err), 0);
    }
    return result;
}

/* Counts the attributes that the user can set, and with `remove` tries to remove them. */
static int users_xattrs(int fd, const struct stat *root, bool remove, struct error *err)
{
    char names[XATTR_LIST_MAX];
    int count = 0;
    ssize_t total = flistxattr(fd, names, sizeof names);
    if (total < 0 && errno != ENOTSUP)
        return error_errno(err, "list its attributes");
    for (const char *name = names; name < names + total; name += strlen(name) + 1) {
        bool users = strncmp(name, "user.", 5) == 0 ||
                     (is_ours(root) && strncmp(name, "system.posix_acl_", 17) == 0);
        count += users;
        if (users && remove)
            fremovexattr(fd, name);
    }
    return count;
}

/* Those of chattr, which only an owner can set. */
static int flags_of(int fd, const struct stat *root)
{
    int flags = 0;
    return is_ours(root) && ioctl(fd, FS_IOC_GETFLAGS, &flags) == 0 ? flags : 0;
}

static int open_root(const struct wipe *wipe, const struct stat *root, struct error *err)
{
    if (!S_ISDIR(root->st_mode) && !S_ISREG(root->st_mode))
        return error_set(err, ERROR_INVALID, "it is a socket or a FIFO that the user can write to");
    int fd = open(wipe->path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? error_errno(err, "open it") : fd;
}

static int wipe_one(struct wipe *wipe, const struct stat *root, struct error *err)
{
    if (!user_can_change(AT_FDCWD, wipe->path, root))
        return 0;
    if (is_ours(root) && chmod(wipe->path, plain_mode(root)) < 0)
        return error_errno(err, "set its mode");
    cleanup_close int fd = open_root(wipe, root, err);
    int xattrs = fd < 0 ? -1 : users_xattrs(fd, root, true, err);
    if (xattrs < 0)
        return -1;
    wipe->removed += xattrs;
    int flags = flags_of(fd, root);
    if (flags & USERS_FLAGS)
        ioctl(fd, FS_IOC_SETFLAGS, &(int){flags & ~USERS_FLAGS});

    if (S_ISREG(root->st_mode) && truncate(wipe->path, 0) < 0)
        return error_errno(err, "empty it");
    if (S_ISDIR(root->st_mode) && empty_root(wipe, err) < 0)
        return -1;
    return futimens(fd, NULL) < 0 ? error_errno(err, "set its times") : 0;
}

int wipe_mounts(int64_t deadline_ms, int64_t *removed, struct error *err)
{
    struct wipe wipe = {.deadline_ms = deadline_ms};
    int result = visit_mounts(&wipe, wipe_one, err);
    *removed += wipe.removed;
    return result;
}

/* For a mount whose root the user cannot change, such as /dev. */
static int refuse_changeable(void *wipe, const struct walk_entry *entry, struct error *err)
{
    if (is_mount(wipe, entry->path) || is_device(&entry->status) || S_ISLNK(entry->status.st_mode))
        return WALK_SKIP;
    if (user_can_change(entry->dir, entry->name, &entry->status) ||
        (entry->closed && faccessat(entry->dir, entry->name, X_OK, 0) == 0))
        return error_set(err, ERROR_INVALID, "the user may be able to write at %.200s within it",
                         entry->path);
    return WALK_ON;
}

static int verify_contents(struct wipe *wipe, const struct stat *root, struct error *err)
{
    if (!user_can_change(AT_FDCWD, wipe->path, root))
        return S_ISDIR(root->st_mode) && access(wipe->path, X_OK) == 0
                   ? walk_tree(AT_FDCWD, wipe->path, refuse_changeable, wipe, err)
                   : 0;
    cleanup_dir DIR *folder = NULL;
    const char *name;
    int found = root->st_size > 0;
    if (S_ISDIR(root->st_mode) && (found = open_folder(AT_FDCWD, wipe->path, &folder, err)) == 0)
        while ((found = next_name(folder, &name, err)) > 0 && is_mount(wipe, name))
            continue;
    return found > 0 ? error_set(err, ERROR_INVALID, "it is writable, and not empty") : found;
}

static int verify_attributes(struct wipe *wipe, const struct stat *root, struct error *err)
{
    if (!user_can_change(AT_FDCWD, wipe->path, root))
        return 0;
    cleanup_close int fd = open_root(wipe, root, err);
    int xattrs = fd < 0 ? -1 : users_xattrs(fd, root, false, err);
    if (xattrs < 0)
        return -1;
    if (xattrs || flags_of(fd, root) & USERS_FLAGS ||
        (is_ours(root) && (root->st_mode & 07777) != plain_mode(root)))
        return error_set(err, ERROR_INVALID, "it keeps an attribute, a flag or a mode");
    return 0;
}

int wipe_verify_empty(struct error *err)
{
    return visit_mounts(&(struct wipe){0}, verify_contents, err);
}

int wipe_verify(struct error *err)
{
    return wipe_verify_empty(err) < 0 ? -1
                                      : visit_mounts(&(struct wipe){0}, verify_attributes, err);
}

bool wipe_reaches_queues(void)
{
    struct error ignored;
    cleanup_buf struct buf paths = {0};
    return list_mounts("mqueue", &paths, &ignored) == 0 && paths.length &&
           access(paths.data, R_OK | W_OK | X_OK) == 0;
}
