/* Writing a file beside its place, and renaming it. */
#include "cli/draft.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/random.h"
#include "base/util.h"

int draft_open(struct draft *draft, int dir, const char *name, mode_t mode, struct error *err)
{
    struct stat old;
    *draft = (struct draft){.dir = dir,
                            .own_name = DRAFT_PREFIX,
                            .replaces = fstatat(dir, name, &old, AT_SYMLINK_NOFOLLOW) == 0};
    if (draft->replaces && S_ISDIR(old.st_mode))
        return error_set(err, ERROR_INVALID, "the folder %s is in the way", name);
    bool inherits = draft->replaces && S_ISREG(old.st_mode);
    mode = (inherits ? old.st_mode : mode) & ACCESSPERMS;

    size_t prefix = strlen(draft->own_name);
    if (random_hex(draft->own_name + prefix, sizeof draft->own_name - prefix, err) < 0)
        return -1;
    draft->fd = openat(dir, draft->own_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (draft->fd < 0)
        return error_errno(err, "create %s", name);
    draft->name = name;
    /* Only root can give a file away, and some file systems have no modes. */
    if (inherits && (fchmod(draft->fd, mode) < 0 || fchown(draft->fd, old.st_uid, old.st_gid) < 0))
        errno = 0;
    return 0;
}

static bool is_as_expected(const struct draft *draft, const struct stat *expected)
{
    struct stat now = {0};
    fstatat(draft->dir, draft->name, &now, AT_SYMLINK_NOFOLLOW);
    return now.st_ino == expected->st_ino && now.st_size == expected->st_size &&
           now.st_ctim.tv_sec == expected->st_ctim.tv_sec &&
           now.st_ctim.tv_nsec == expected->st_ctim.tv_nsec;
}

int draft_save(struct draft *draft, const struct stat *expected, struct error *err)
{
    if ((draft->replaces && fsync(draft->fd) < 0) || close(take_fd(&draft->fd)) < 0)
        return error_errno(err, "save %s", draft->name);
    if (expected && !is_as_expected(draft, expected))
        return error_set(err, ERROR_CONFLICT, "%s changed meanwhile", draft->name);
    if (renameat(draft->dir, draft->own_name, draft->dir, draft->name) < 0)
        return error_errno(err, "save %s", draft->name);
    draft->name = NULL;
    return 0;
}

void draft_discard(struct draft *draft)
{
    if (!TAKE(draft->name))
        return;
    close_fd(&draft->fd);
    unlinkat(draft->dir, draft->own_name, 0);
}
