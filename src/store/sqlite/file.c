/* Opening an SQLite file by its folder's descriptor. */
#include "store/sqlite/file.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#define VFS_NAME "berth"
#define UNLOCK_TRIES 500
#define UNLOCK_PAUSE_US 10000

/* The service may have no right to the folders above its own. SQLite would resolve /proc/self/fd/N
 * to the real path, and fail. */
static int keep_path(sqlite3_vfs *vfs, const char *path, int size, char *out)
{
    (void)vfs;
    snprintf(out, (size_t)size, "%s", path);
    return SQLITE_OK;
}

/* Unlocking a range can need memory. SQLite never tries again, and would from then on find the
 * file locked by itself. */
static int insist_on_unlocking(int fd, int command, ...)
{
    va_list arguments;
    va_start(arguments, command);
    struct flock *lock = va_arg(arguments, void *); /* or a number, for another command */
    va_end(arguments);
    for (int tries = 1;; tries++) {
        int result = fcntl(fd, command, lock);
        if (result >= 0 || errno != ENOLCK || command != F_SETLK || lock->l_type != F_UNLCK ||
            tries == UNLOCK_TRIES)
            return result;
        usleep(UNLOCK_PAUSE_US);
    }
}

static void register_vfs(void)
{
    static sqlite3_vfs vfs;
    vfs = *sqlite3_vfs_find(NULL);
    vfs.zName = VFS_NAME;
    vfs.xFullPathname = keep_path;
    vfs.xSetSystemCall(&vfs, "fcntl", (sqlite3_syscall_ptr)insist_on_unlocking);
    sqlite3_vfs_register(&vfs, 0);
}

int sqlite_open_in(int dir, const char *name, int flags, sqlite3 **out)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_vfs);
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d/%s", dir, name);
    return sqlite3_open_v2(path, out, flags | SQLITE_OPEN_NOMUTEX, VFS_NAME);
}
