/* Opening paths anywhere in the sandbox. */
#include "guest/filesystem/reach.h"

#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <signal.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/util.h"
#include "guest/scan.h"

/* A lease on the file, or a FIFO put in its place, would otherwise hold the open. */
#define NO_WAITING (O_NONBLOCK | O_NOCTTY)
#define FILE_MODE 0644
#define FOLDER_MODE 0755

bool reach_is_in_proc(int fd)
{
    struct statfs system;
    return fstatfs(fd, &system) < 0 || system.f_type == PROC_SUPER_MAGIC;
}

bool reach_locate(int fd, struct buf *path)
{
    char *room = buf_reserve(path, PATH_MAX);
    ssize_t length = room ? readlink(fd_path_of(fd).text, room, PATH_MAX) : -1;
    buf_grow(path, (size_t)MAX(length, 0));
    return length > 0;
}

/* The kernel lets a process at its own memory whatever its rights, and each of its threads has a
 * number in /proc. */
static bool is_our_own(int fd)
{
    cleanup_buf struct buf path = {0};
    if (!reach_is_in_proc(fd))
        return false;
    if (!reach_locate(fd, &path) || strncmp(path.data, "/proc", 5) != 0)
        return true;
    long task = path.data[5] ? strtol(path.data + 6, NULL, 10) : 0;
    return task > 0 && (tgkill(getpid(), (pid_t)task, 0) == 0 || errno != ESRCH);
}

static int open_checked(int dir, const char *path, int flags, struct error *err)
{
    struct open_how how = {.flags = (unsigned)(flags | O_CLOEXEC),
                           .mode = flags & O_CREAT ? FILE_MODE : 0,
                           .resolve = RESOLVE_NO_MAGICLINKS};
    cleanup_close int fd = (int)syscall(SYS_openat2, dir, path, &how, sizeof how);
    if (fd < 0 && errno == ELOOP)
        return error_set(err, ERROR_INVALID,
                         "%.300s leads through a loop of links, or a process's link in /proc",
                         path);
    if (fd < 0)
        return error_errno(err, "open %.300s", path);
    if (is_our_own(fd))
        return error_set(err, ERROR_INVALID, "%.300s belongs to the sandbox's supervisor", path);
    return take_fd(&fd);
}

int reach(int dir, const char *path, int flags, struct error *err)
{
    int fd = open_checked(dir, path, O_PATH | flags, err);
    if (fd < 0 && (err->errnum == ENOENT || err->errnum == ENOTDIR))
        err->kind = ERROR_NOT_FOUND;
    return fd;
}

int reach_folder(const char *path, struct error *err)
{
    struct stat status;
    cleanup_close int fd = reach(AT_FDCWD, path, 0, err);
    if (fd >= 0 && (fstat(fd, &status) < 0 || !S_ISDIR(status.st_mode)))
        return error_set(err, ERROR_INVALID, "%.300s is not a directory", path);
    return take_fd(&fd);
}

/* Changes `path` meanwhile. */
static int make_folders(char *path, struct error *err)
{
    cleanup_close int folder = reach_folder("/", err);
    for (char *slash = path; folder >= 0 && *slash;) {
        const char *name = slash + 1;
        slash = strchrnul(name, '/');
        char held = *slash;
        *slash = '\0';
        if (mkdirat(folder, name, FOLDER_MODE) < 0 && errno != EEXIST)
            return error_errno(err, "create the directory %.300s", path);
        close_fd(&folder);
        folder = reach_folder(path, err);
        *slash = held;
    }
    return take_fd(&folder);
}

int reach_parent(const char *path, bool make, const char **name, struct error *err)
{
    const char *slash = strrchr(path, '/');
    if (!slash || !slash[1])
        return error_set(err, ERROR_INVALID, "that cannot be done to the root directory");
    *name = slash + 1;
    cleanup_free char *parent = strndup(path, (size_t)MAX(slash - path, 1));
    if (!parent)
        return error_no_memory(err);
    int fd = reach(AT_FDCWD, parent, O_DIRECTORY, err);
    return fd < 0 && make && err->kind == ERROR_NOT_FOUND ? make_folders(parent, err) : fd;
}

static int check_regular(int fd, const char *path, struct stat *status, struct error *err)
{
    if (fstat(fd, status) < 0)
        return error_errno(err, "examine %.300s", path);
    if (!S_ISREG(status->st_mode))
        return error_set(err, ERROR_INVALID, "%.300s is %s", path,
                         S_ISDIR(status->st_mode) ? "a directory" : "not a regular file");
    return 0;
}

/* The very file that was checked, whatever has become of its name. */
static int reopen(int fd, const char *path, int flags, struct error *err)
{
    int file = open(fd_path_of(fd).text, flags | NO_WAITING | O_CLOEXEC);
    return file < 0 ? error_errno(err, "open %.300s", path) : file;
}

int reach_to_read(const char *path, struct stat *status, struct error *err)
{
    cleanup_close int fd = reach(AT_FDCWD, path, 0, err);
    if (fd < 0 || check_regular(fd, path, status, err) < 0)
        return -1;
    return reopen(fd, path, O_RDONLY, err);
}

/* Not O_EXCL, which would refuse a link to a file that is still to be made. */
static int create(const char *path, struct error *err)
{
    const char *name;
    cleanup_close int parent = reach_parent(path, true, &name, err);
    return parent < 0 ? -1 : open_checked(AT_FDCWD, path, O_WRONLY | O_CREAT | NO_WAITING, err);
}

int reach_to_write(const char *path, struct error *err)
{
    struct stat status;
    cleanup_close int fd = reach(AT_FDCWD, path, 0, err);
    bool is_new = fd < 0 && err->kind == ERROR_NOT_FOUND;
    if (is_new)
        fd = create(path, err);
    if (fd < 0 || check_regular(fd, path, &status, err) < 0)
        return -1;
    if (reach_is_in_proc(fd))
        return error_set(err, ERROR_INVALID, "%.300s is in /proc; write to it with a command",
                         path);
    if (!is_new || status.st_size)
        return reopen(fd, path, O_WRONLY | O_TRUNC, err);
    /* Whatever the umask. Watchers thus see what E2B's do: CREATE, CHMOD, WRITE. */
    return fchmod(fd, FILE_MODE) < 0 ? error_errno(err, "create %.300s", path) : take_fd(&fd);
}
