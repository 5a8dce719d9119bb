/* Preloaded into a service, this kills it at its Nth call that changes a file or sends a message,
 * or makes that call fail. The test says which in the file that FAULTS_FILE names; see storage.py.
 */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "plan_file.h"

/* SQLite writes each page of a transaction with two calls. Of such a run, every so many count. */
#define THINNING 7

struct plan {
    _Atomic int64_t count;  /* of the calls since it was armed */
    _Atomic int64_t errnum; /* or 0 to kill */
    _Atomic int64_t with_sends;
    _Atomic int64_t target; /* or 0 while it is not armed */
};

static struct plan *plan;
static pid_t service;

__attribute__((constructor)) static void start(void)
{
    plan = plan_file_map("FAULTS_FILE", sizeof *plan);
    service = getpid();
    unsetenv("LD_PRELOAD");
}

static bool fails(long call, bool is_send)
{
    static _Thread_local long writes_in_a_row;
    if (getpid() != service || !plan->target || (is_send && !plan->with_sends))
        return false;
    writes_in_a_row = call == SYS_pwrite64 ? writes_in_a_row + 1 : 0;
    if ((writes_in_a_row && writes_in_a_row % THINNING != 1) || ++plan->count != plan->target)
        return false;
    if (!plan->errnum)
        kill(service, SIGKILL);
    errno = (int)plan->errnum;
    return true;
}

#define ON_DISK(name, ...) (fails(SYS_##name, false) ? -1 : syscall(SYS_##name, __VA_ARGS__))
#define ON_WIRE(name, ...) (fails(SYS_##name, true) ? -1 : syscall(SYS_##name, __VA_ARGS__))

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
ssize_t write(int fd, const void *data, size_t size)
{
    struct stat status;
    if (fd > STDERR_FILENO && fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
        return ON_DISK(write, fd, data, size);
    return syscall(SYS_write, fd, data, size);
}

ssize_t pwrite64(int fd, const void *data, size_t size, off64_t offset)
{
    return ON_DISK(pwrite64, fd, data, size, offset);
}

int fsync(int fd)
{
    return (int)ON_DISK(fsync, fd);
}

int fdatasync(int fd)
{
    return (int)ON_DISK(fdatasync, fd);
}

int renameat(int from_dir, const char *from, int to_dir, const char *to)
{
    return (int)ON_DISK(renameat2, from_dir, from, to_dir, to, 0);
}

int unlinkat(int dir, const char *path, int flags)
{
    return (int)ON_DISK(unlinkat, dir, path, flags);
}

ssize_t send(int fd, const void *data, size_t size, int flags)
{
    return ON_WIRE(sendto, fd, data, size, flags, NULL, 0);
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    return ON_WIRE(sendmsg, fd, message, flags);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
