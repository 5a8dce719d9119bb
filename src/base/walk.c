/* Walking a tree of files. */
#include "base/walk.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/buf.h"
#include "base/io.h"
#include "base/util.h"

struct level {
    DIR *dir;
    size_t path_length;
};

struct walk {
    struct level levels[WALK_MAX_DEPTH];
    size_t depth;
    struct buf path;
};

static void walk_free(struct walk *walk)
{
    while (walk->depth)
        closedir(walk->levels[--walk->depth].dir);
    buf_free(&walk->path);
}

static int open_child(int dir, const char *name)
{
    struct open_how how = {.flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC,
                           .resolve = RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV};
    return (int)syscall(SYS_openat2, dir, name, &how, sizeof how);
}

static int descend(struct walk *walk, int *fd, struct error *err)
{
    DIR *dir = fdopendir(*fd);
    if (!dir)
        return error_errno(err, "list %s", buf_text(&walk->path));
    *fd = -1;
    walk->levels[walk->depth++] = (struct level){dir, walk->path.length};
    return 0;
}

static int visit_name(struct walk *walk, const char *name, walk_visitor *visit, void *context,
                      struct error *err)
{
    const struct level *level = &walk->levels[walk->depth - 1];
    buf_truncate(&walk->path, level->path_length);
    buf_puts(&walk->path, level->path_length ? "/" : "");
    buf_puts(&walk->path, name);
    if (buf_check(&walk->path, err) < 0)
        return -1;

    struct walk_entry entry = {.dir = dirfd(level->dir), .name = name, .path = walk->path.data};
    if (fstatat(entry.dir, name, &entry.status, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT) < 0)
        return errno == ENOENT || errno == EACCES ? 0 : error_errno(err, "examine %s", entry.path);

    cleanup_close int child = -1;
    if (S_ISDIR(entry.status.st_mode)) {
        child = walk->depth < WALK_MAX_DEPTH ? open_child(entry.dir, name) : -1;
        entry.closed = child < 0;
    }
    int step = visit(context, &entry, err);
    if (step == WALK_ON && child >= 0)
        return descend(walk, &child, err);
    return step == WALK_SKIP ? 0 : step;
}

int walk_tree(int dir, const char *path, walk_visitor *visit, void *context, struct error *err)
{
    __attribute__((cleanup(walk_free))) struct walk walk = {.depth = 0};
    cleanup_close int top = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (top < 0)
        return error_errno(err, "open %s", path);
    if (descend(&walk, &top, err) < 0)
        return -1;

    while (walk.depth) {
        errno = 0;
        const struct dirent *found = readdir(walk.levels[walk.depth - 1].dir);
        if (!found && errno && errno != ENOENT)
            return error_errno(err, "list a folder in %s", path);
        if (!found) {
            closedir(walk.levels[--walk.depth].dir);
        } else if (strcmp(found->d_name, ".") != 0 && strcmp(found->d_name, "..") != 0) {
            int step = visit_name(&walk, found->d_name, visit, context, err);
            if (step != 0)
                return step;
        }
    }
    return 0;
}

/* Removes all but folders, and notes their paths, each between NULs. */
static int remove_or_note(void *folders, const struct walk_entry *entry, struct error *err)
{
    if (S_ISDIR(entry->status.st_mode))
        buf_append(folders, entry->path, strlen(entry->path) + 1);
    else if (unlinkat(entry->dir, entry->name, 0) < 0 && errno != ENOENT)
        return error_errno(err, "remove %s", entry->path);
    return WALK_ON;
}

int walk_remove(int dir, const char *name, struct error *err)
{
    if (unlinkat(dir, name, 0) == 0 || errno == ENOENT)
        return 0;
    cleanup_close int top = errno == EISDIR ? open_child(dir, name) : -1;
    if (top < 0)
        return error_errno(err, "remove %s", name);

    cleanup_buf struct buf folders = {0};
    buf_append(&folders, "", 1);
    if (walk_tree(top, ".", remove_or_note, &folders, err) < 0 || buf_check(&folders, err) < 0)
        return -1;
    while (folders.length > 1) {
        const char *last = (char *)memrchr(folders.data, '\0', folders.length - 1) + 1;
        /* Confined, since a link may have taken a folder's place by now. */
        const char *leaf;
        cleanup_close int parent = io_open_parent_beneath(top, last, &leaf, err);
        if (parent < 0)
            return -1;
        if (unlinkat(parent, leaf, AT_REMOVEDIR) < 0)
            return error_errno(err, "remove %s", last);
        buf_truncate(&folders, (size_t)(last - folders.data));
    }
    return unlinkat(dir, name, AT_REMOVEDIR) < 0 ? error_errno(err, "remove %s", name) : 0;
}
