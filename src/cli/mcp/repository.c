/* Finding the files that hold ignore rules. */
#include "cli/mcp/repository.h"

#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/util.h"

#define GIT_NAME ".git"
#define FOLDER_FLAGS (O_PATH | O_DIRECTORY | O_CLOEXEC)

bool repository_owns_name(const char *name)
{
    /* A Windows disk drops trailing dots and spaces, has streams, and gives it a short name. */
    size_t length = strcspn(name, ":\\");
    while (length && strchr(". ", name[length - 1]))
        length--;
    return (length == 4 && strncasecmp(name, GIT_NAME, 4) == 0) ||
           (length == 5 && strncasecmp(name, "git~1", 5) == 0);
}

static bool has(int dir, const char *name)
{
    return fstatat(dir, name, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) == 0;
}

bool repository_is_store(int dir)
{
    return has(dir, "HEAD") && has(dir, "objects") && has(dir, "refs");
}

/* Leaves `text` empty if there is no such regular file. */
static int read_small(int dir, const char *path, int flags, struct buf *text, struct error *err)
{
    struct stat status;
    cleanup_close int fd = openat(dir, path, flags | O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP))
        return 0;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_errno(err, "open it");
    return S_ISREG(status.st_mode) ? io_read_all(fd, IGNORE_FILE_MAX_BYTES, text, err) : 0;
}

static int add_file(int dir, const char *path, int flags, size_t depth, struct ignore *ignore,
                    struct error *err)
{
    cleanup_buf struct buf text = {0};
    if (read_small(dir, path, flags, &text, err) < 0 || ignore_add(ignore, depth, &text, err) < 0)
        return error_wrap(err, "%s", path);
    return 0;
}

/* Opens the folder that the first line of a file names after `label`, or returns -1. */
static int follow(int dir, const char *file, const char *label)
{
    struct error ignored;
    cleanup_buf struct buf text = {0};
    if (read_small(dir, file, 0, &text, &ignored) < 0 || !text.length ||
        strncmp(text.data, label, strlen(label)) != 0)
        return -1;
    buf_truncate(&text, strcspn(text.data, "\r\n"));
    return openat(dir, text.data + strlen(label), FOLDER_FLAGS);
}

/* In a submodule or a linked work tree, .git is a file that points elsewhere. */
static int open_store(int dir)
{
    cleanup_close int own = openat(dir, GIT_NAME, FOLDER_FLAGS);
    if (own < 0 && (own = follow(dir, GIT_NAME, "gitdir: ")) < 0)
        return -1;
    int common = follow(own, "commondir", "");
    return common >= 0 ? common : take_fd(&own);
}

int repository_read_rules(int dir, size_t depth, struct ignore *ignore, struct error *err)
{
    cleanup_close int store = open_store(dir);
    if (store >= 0 && add_file(store, "info/exclude", 0, depth, ignore, err) < 0)
        return -1;
    return add_file(dir, IGNORE_FILE, O_NOFOLLOW, depth, ignore, err);
}

/* Opens the nearest folder at or above `path` that has a .git, and gives the length of its path. */
static int open_top(const char *path, size_t *length)
{
    cleanup_buf struct buf top = {0};
    buf_puts(&top, path);
    for (; top.length > 1; buf_truncate(&top, (size_t)(strrchr(top.data, '/') - top.data))) {
        cleanup_close int dir = open(top.data, FOLDER_FLAGS);
        *length = top.length;
        if (dir >= 0 && has(dir, GIT_NAME))
            return take_fd(&dir);
    }
    return -1;
}

int repository_read_outer_rules(char *path, struct buf *names, struct ignore *ignore,
                                struct error *err)
{
    size_t length = 0;
    cleanup_close int dir = open_top(path, &length);
    char *rest = dir >= 0 && path[length] ? path + length + 1 : NULL;
    size_t depth = 0;
    for (const char *name; (name = strsep(&rest, "/"));) {
        buf_append(names, &name, sizeof name);
        if (buf_check(names, err) < 0 || repository_read_rules(dir, depth++, ignore, err) < 0)
            return error_wrap(err, "the folder above %s", name);
        /* Such as a home folder that is a repository of dotfiles, and ignores "*". */
        if (ignore_matches(ignore, BUF_ITEMS(names, const char *), depth, true)) {
            ignore_leave(ignore, 0);
            buf_truncate(names, 0);
            return 0;
        }
        cleanup_close int parent = dir;
        if ((dir = openat(parent, name, FOLDER_FLAGS)) < 0)
            return error_errno(err, "open %s", name);
    }
    return 0;
}
