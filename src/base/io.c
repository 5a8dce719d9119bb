/* Whole reads and writes, and the confined open. */
#include "base/io.h"

#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/util.h"

#define READ_STEP (64 * KIB)

int io_write_all(int fd, const void *data, size_t length, struct error *err)
{
    const char *next = data;
    while (length) {
        ssize_t written = write(fd, next, length);
        if (written >= 0) {
            next += written;
            length -= (size_t)written;
        } else if (errno == EAGAIN) {
            clock_poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, NO_DEADLINE);
        } else if (errno != EINTR) {
            return error_errno(err, "write");
        }
    }
    return 0;
}

int io_write_control(int dir, const char *path, const char *text, struct error *err)
{
    cleanup_close int fd = openat(dir, path, O_WRONLY | O_CLOEXEC);
    if (fd < 0 || write(fd, text, strlen(text)) < 0)
        return error_errno(err, "write to %s", path);
    return 0;
}

int io_read_exact(int fd, void *data, size_t length, int64_t deadline_ms, struct error *err)
{
    char *next = data;
    while (length) {
        if (deadline_ms != NO_DEADLINE &&
            clock_poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, deadline_ms) == 0)
            return error_set(err, ERROR_TIMEOUT, "no answer in time");
        ssize_t got = read(fd, next, length);
        if (got == 0 || (got < 0 && errno == ECONNRESET))
            return error_set(err, ERROR_LOST, "the connection was closed");
        if (got < 0 && errno != EINTR)
            return error_errno(err, "read");
        if (got > 0) {
            next += got;
            length -= (size_t)got;
        }
    }
    return 0;
}

int io_read_all(int fd, size_t limit, struct buf *out, struct error *err)
{
    for (size_t total = 0; total <= limit;) {
        char *room = buf_reserve(out, READ_STEP);
        if (!room)
            return error_no_memory(err);
        ssize_t got = read(fd, room, READ_STEP);
        if (got == 0)
            return 0;
        if (got < 0 && errno != EINTR)
            return error_errno(err, "read");
        if (got > 0) {
            buf_grow(out, (size_t)got);
            total += (size_t)got;
        }
    }
    return error_set(err, ERROR_TOO_LARGE, "larger than the limit of %zu bytes", limit);
}

int io_read_file(int dir, const char *path, size_t limit, struct buf *out, struct error *err)
{
    cleanup_close int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return error_errno(err, "open %s", path);
    return io_read_all(fd, limit, out, err) < 0 ? error_wrap(err, "%s", path) : 0;
}

int io_replace_file(int dir, const char *name, const void *data, size_t length, mode_t mode,
                    struct error *err)
{
    cleanup_buf struct buf draft = {0};
    buf_printf(&draft, ".%s.new", name);
    if (buf_check(&draft, err) < 0)
        return -1;

    unlinkat(dir, draft.data, 0);
    cleanup_close int fd = openat(dir, draft.data, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return error_errno(err, "create %s", name);
    int result = io_write_all(fd, data, length, err) < 0 ? error_wrap(err, "%s", name) : 0;
    if (result == 0 &&
        (fsync(fd) < 0 || renameat(dir, draft.data, dir, name) < 0 || fsync(dir) < 0))
        result = error_errno(err, "save %s", name);
    if (result < 0)
        unlinkat(dir, draft.data, 0);
    return result;
}

int io_open_beneath(int dir, const char *path, int flags, mode_t mode, struct error *err)
{
    struct open_how how = {
        .flags = (unsigned)(flags | O_CLOEXEC),
        .mode = flags & O_CREAT ? mode : 0,
        .resolve = RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS,
    };
    long fd;
    int tries = 0;
    do /* EAGAIN: a rename or mount anywhere on the host raced with a ".." in a link. */
        fd = syscall(SYS_openat2, dir, path, &how, sizeof how);
    while (fd < 0 && (errno == EINTR || errno == EAGAIN) && ++tries < 32);

    if (fd < 0 && errno == EXDEV)
        return error_set(err, ERROR_INVALID, "%s leads outside its folder", path);
    return fd < 0 ? error_errno(err, "open %s", path) : (int)fd;
}

int io_make_parents_beneath(int dir, const char *path, struct error *err)
{
    cleanup_free char *copy = strdup(path);
    if (!copy)
        return error_no_memory(err);

    const char *parent_path = ".";
    for (char *name = copy, *slash; (slash = strchr(name, '/')); name = slash + 1) {
        cleanup_close int parent = io_open_beneath(dir, parent_path, O_PATH | O_DIRECTORY, 0, err);
        if (parent < 0)
            return -1;
        if (name > copy)
            name[-1] = '/';
        *slash = '\0';
        if (*name && mkdirat(parent, name, 0777) < 0 && errno != EEXIST)
            return error_errno(err, "create the folder %s", copy);
        parent_path = copy;
    }
    return 0;
}

int io_open_parent_beneath(int dir, const char *path, const char **name, struct error *err)
{
    const char *slash = strrchr(path, '/');
    cleanup_free char *parent = slash ? strndup(path, (size_t)(slash - path)) : strdup(".");
    *name = slash ? slash + 1 : path;
    return parent ? io_open_beneath(dir, parent, O_PATH | O_DIRECTORY, 0, err)
                  : error_no_memory(err);
}

int io_create_beneath(int dir, const char *path, mode_t mode, struct error *err)
{
    if (io_make_parents_beneath(dir, path, err) < 0)
        return -1;
    /* O_NONBLOCK, or a FIFO of that name would hold us until somebody reads it. */
    cleanup_close int fd =
        io_open_beneath(dir, path, O_WRONLY | O_CREAT | O_TRUNC | O_NONBLOCK | O_NOCTTY, mode, err);
    struct stat status;
    if (fd < 0)
        return -1;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return error_set(err, ERROR_INVALID, "%s is not a regular file", path);
    return take_fd(&fd);
}

DIR *io_open_listing(int dir, const char *path, int flags)
{
    int fd = openat(dir, path, flags | O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing)
        close_fd(&fd);
    return listing;
}

struct fd_path fd_path_of(int fd)
{
    struct fd_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

int io_make_dirs(int dir, const char *path, mode_t mode, struct error *err)
{
    cleanup_free char *copy = strdup(path);
    if (!copy)
        return error_no_memory(err);
    for (char *end = copy; *end;) {
        end = strchrnul(end + 1, '/');
        char held = *end;
        *end = '\0';
        if (mkdirat(dir, copy, mode) < 0 && errno != EEXIST)
            return error_errno(err, "create the folder %s", copy);
        *end = held;
    }
    return 0;
}

int io_arrange_fds(const int *fds, int count, struct error *err)
{
    /* Out of the way first, since one's target may be another's source. */
    int moved[IO_ARRANGE_MAX];
    for (int i = 0; i < count; i++)
        if ((moved[i] = fcntl(fds[i], F_DUPFD, count)) < 0)
            return error_errno(err, "duplicate a descriptor");
    for (int i = 0; i < count; i++)
        if (dup2(moved[i], i) < 0)
            return error_errno(err, "duplicate a descriptor");
    return close_range((unsigned)count, ~0U, 0) < 0 ? error_errno(err, "close descriptors") : 0;
}
