/* Finding and hiding what is private in /usr. */
#include "jail/mask.h"

#include <stdio.h>
#include <string.h>

#include "base/io.h"
#include "base/util.h"
#include "base/walk.h"
#include "jail/mounts.h"
#include "jail/stage.h"

struct scan {
    bool layered;
    const char *top;
    struct buf *mounts; /* folders still to scan, each ended by a NUL */
};

static int white_out(const char *path, struct error *err)
{
    cleanup_buf struct buf full = {0};
    buf_printf(&full, STAGE_BASE "%s", path);
    if (buf_check(&full, err) < 0)
        return -1;
    char *slash = strrchr(full.data, '/');
    *slash = '\0';
    if (io_make_dirs(AT_FDCWD, full.data, 0755, err) < 0)
        return -1;
    *slash = '/';

    /* Where the skeleton has a folder of that name, the host's would show through it. */
    if (mknod(full.data, S_IFCHR, 0) == 0 ||
        (errno == EEXIST && remove(full.data) == 0 && mknod(full.data, S_IFCHR, 0) == 0))
        return 0;
    return error_errno(err, "mask %s, which is not world-readable", path);
}

static int visit(void *context, const struct walk_entry *entry, struct error *err)
{
    const struct scan *scan = context;
    mode_t mode = entry->status.st_mode;
    mode_t needed = S_ISDIR(mode) ? S_IROTH | S_IXOTH : S_IROTH;
    /* A socket or FIFO would be a way to the host, whatever its mode. */
    bool public = (mode & needed) == needed && (S_ISDIR(mode) || S_ISREG(mode) || S_ISLNK(mode));
    if (public && !entry->closed)
        return WALK_ON;

    cleanup_buf struct buf path = {0};
    buf_printf(&path, "%s/%s", scan->top, entry->path);
    if (buf_check(&path, err) < 0)
        return -1;
    if (public && !scan->layered && access(path.data, R_OK | X_OK) == 0) {
        buf_append(scan->mounts, path.data, path.length + 1);
        return WALK_SKIP;
    }
    int result = scan->layered ? white_out(path.data, err)
                               : mount_bind(S_ISDIR(mode) ? STAGE_EMPTY : "/dev/null", path.data, 0,
                                            MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV, err);
    /* It may have been removed since the walk saw it. */
    return result < 0 && (scan->layered || err->errnum != ENOENT) ? -1 : WALK_SKIP;
}

int mask_private_files(bool layered, struct error *err)
{
    cleanup_buf struct buf mounts = {0};
    buf_append(&mounts, "/usr", sizeof "/usr");
    while (mounts.length) {
        cleanup_free char *top = strdup(mounts.data);
        if (!top)
            return error_no_memory(err);
        buf_consume(&mounts, strlen(top) + 1);
        if (walk_tree(AT_FDCWD, top, visit, &(struct scan){layered, top, &mounts}, err) < 0)
            return -1;
    }
    return buf_check(&mounts, err);
}
