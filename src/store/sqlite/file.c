/* Opening an SQLite file by its folder's descriptor. */
#include "store/sqlite/file.h"

#include <pthread.h>
#include <stdio.h>

#define VFS_NAME "berth"

/* The service may have no right to the folders above its own. SQLite would resolve /proc/self/fd/N
 * to the real path, and fail. */
static int keep_path(sqlite3_vfs *vfs, const char *path, int size, char *out)
{
    (void)vfs;
    snprintf(out, (size_t)size, "%s", path);
    return SQLITE_OK;
}

static void register_vfs(void)
{
    static sqlite3_vfs vfs;
    vfs = *sqlite3_vfs_find(NULL);
    vfs.zName = VFS_NAME;
    vfs.xFullPathname = keep_path;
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
