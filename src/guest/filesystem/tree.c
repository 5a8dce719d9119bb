/* Looking at the tree of files and rearranging it: stat, list, mkdir, move and remove. */
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>

#include "base/clock.h"
#include "base/util.h"
#include "base/walk.h"
#include "guest/filesystem/actions.h"
#include "guest/filesystem/draft.h"
#include "guest/filesystem/entry.h"
#include "guest/filesystem/metadata.h"
#include "guest/filesystem/reach.h"
#include "guest/home.h"

static int reply_with_entry(const struct file_call *call, const char *path, struct error *err)
{
    cleanup_accounts struct accounts accounts = {0};
    json_t *entry = entry_describe(&accounts, path, err);
    if (!entry)
        return -1;
    return json_object_set_new(call->reply, "entry", entry) < 0 ? error_no_memory(err) : 0;
}

int file_stat(const struct file_call *call, struct error *err)
{
    return reply_with_entry(call, call->path, err);
}

/* What a folder holds, in the order of the names. */
struct names {
    struct dirent **items;
    int count;
};

static void names_free(struct names *names)
{
    for (int i = 0; i < names->count; i++)
        free(names->items[i]);
    free(names->items);
}
#define cleanup_names __attribute__((cleanup(names_free)))

static int is_child(const struct dirent *item)
{
    return strcmp(item->d_name, ".") != 0 && strcmp(item->d_name, "..") != 0;
}

static int names_read(int folder, const char *path, struct names *names, struct error *err)
{
    names->count = scandirat(folder, ".", &names->items, is_child, alphasort);
    return names->count < 0 ? error_errno(err, "list %.300s", path) : 0;
}

struct listing {
    struct wire_stream *stream;
    struct accounts *accounts;
    struct buf *path;
};

/* What vanishes meanwhile, or cannot be looked into, is passed over. */
/* NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it. */
static int list_names(const struct listing *listing, const struct names *names, int64_t depth,
                      struct error *err)
{
    struct buf *path = listing->path;
    const size_t length = path->length;
    for (int i = 0; i < names->count; i++) {
        struct error ignored;
        buf_truncate(path, length);
        buf_printf(path, "/%s", names->items[i]->d_name);
        if (buf_check(path, err) < 0 || home_check_wanted(listing->stream, err) < 0)
            return -1;
        json_t *entry = entry_describe(listing->accounts, path->data, &ignored);
        if (entry && message_send_json(listing->stream, MESSAGE_EVENT, entry, NO_DEADLINE, err) < 0)
            return -1;

        cleanup_names struct names inner = {0};
        int folder =
            depth > 1 ? reach(AT_FDCWD, path->data, O_DIRECTORY | O_NOFOLLOW, &ignored) : -1;
        if (folder >= 0)
            names_read(folder, path->data, &inner, &ignored);
        close_fd(&folder);
        if (list_names(listing, &inner, depth - 1, err) < 0)
            return -1;
    }
    return 0;
}

int file_list(const struct file_call *call, struct error *err)
{
    cleanup_accounts struct accounts accounts = {0};
    cleanup_names struct names names = {0};
    cleanup_buf struct buf path = {0};
    cleanup_close int folder = reach_folder(call->path, err);
    if (folder < 0 || names_read(folder, call->path, &names, err) < 0)
        return -1;
    buf_puts(&path, call->path[1] ? call->path : "");
    return list_names(&(struct listing){call->stream, &accounts, &path}, &names,
                      MIN(json_get_integer(call->request, "depth"), WALK_MAX_DEPTH), err);
}

int file_mkdir(const struct file_call *call, struct error *err)
{
    SCOPED_LOCK(&call->guest->workspace.mutex);
    cleanup_close int existing = reach_folder(call->path, err);
    if (existing >= 0)
        return json_object_set_new(call->reply, "existed", json_true()) < 0 ? error_no_memory(err)
                                                                            : 0;
    const char *name;
    cleanup_close int parent =
        err->kind == ERROR_NOT_FOUND ? reach_parent(call->path, true, &name, err) : -1;
    if (parent < 0)
        return -1;
    if (mkdirat(parent, name, 0755) < 0)
        return error_errno(err, "create the directory %.300s", call->path);
    return reply_with_entry(call, call->path, err);
}

struct place {
    const char *path;
    int parent;
    const char *name;
};

/* /usr and /dev/shm are mounts of their own, which a caller has no reason to expect. */
static int move_by_copy(const struct guest *guest, const struct place *from, const struct place *to,
                        struct error *err)
{
    struct stat status;
    cleanup_close int source = reach_to_read(from->path, &status, err);
    cleanup_close int draft = source < 0 ? -1 : draft_open(guest, err);
    if (draft < 0)
        return -1;
    for (off_t left = status.st_size, sent = 1; left > 0 && sent > 0; left -= sent)
        if ((sent = sendfile(draft, source, NULL, (size_t)MIN(left, INT32_MAX))) < 0)
            return error_errno(err, "copy %.300s", from->path);

    if (faccessat(from->parent, ".", W_OK, AT_EACCESS) < 0 ||
        (unlinkat(to->parent, to->name, 0) < 0 && errno != ENOENT))
        return error_errno(err, "move %.300s to %.300s", from->path, to->path);
    cleanup_json json_t *metadata = metadata_read(source);
    cleanup_close int copy =
        openat(to->parent, to->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (copy < 0)
        return error_errno(err, "create %.300s", to->path);
    if (draft_pour(draft, copy, err) < 0 || metadata_write(copy, metadata, err) < 0)
        return -1;
    if (fchown(copy, status.st_uid, status.st_gid) < 0 || fchmod(copy, status.st_mode) < 0 ||
        futimens(copy, (struct timespec[]){status.st_atim, status.st_mtim}) < 0 ||
        unlinkat(from->parent, from->name, 0) < 0)
        return error_errno(err, "move %.300s to %.300s", from->path, to->path);
    return 0;
}

static int move(const struct guest *guest, const struct place *from, const struct place *to,
                mode_t mode, struct error *err)
{
    if (renameat(from->parent, from->name, to->parent, to->name) == 0)
        return 0;
    if (errno != EXDEV)
        return error_errno(err, "move %.300s to %.300s", from->path, to->path);
    if (S_ISREG(mode))
        return move_by_copy(guest, from, to, err);
    return error_set(err, ERROR_INVALID,
                     "%.300s would have to be copied to %.300s, which is done only for a regular "
                     "file; run mv",
                     from->path, to->path);
}

int file_move(const struct file_call *call, struct error *err)
{
    struct place from = {.path = call->path};
    struct place to = {.path = json_get_text(call->request, "destination")};
    struct stat status;
    SCOPED_LOCK(&call->guest->workspace.mutex);
    cleanup_close int source = from.parent = reach_parent(from.path, false, &from.name, err);
    if (source < 0)
        return -1;
    if (fstatat(source, from.name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(err, "move %.300s", from.path);
    cleanup_close int destination = to.parent = reach_parent(to.path, true, &to.name, err);
    if (destination < 0 || move(call->guest, &from, &to, status.st_mode, err) < 0)
        return -1;
    return reply_with_entry(call, to.path, err);
}

static int unlink_one(const struct file_call *call, int dir, const char *name, int flags,
                      struct error *err)
{
    SCOPED_LOCK(&call->guest->workspace.mutex);
    if (unlinkat(dir, name, flags) < 0 && errno != ENOENT)
        return error_errno(err, "remove %s", name);
    return 0;
}

/* Unlike walk_remove it lets a snapshot in between two files, and ends if the caller has gone. */
/* NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it. */
static int remove_name(const struct file_call *call, int dir, const char *name, int depth,
                       struct error *err)
{
    if (unlink_one(call, dir, name, 0, err) == 0)
        return 0;
    /* For a mount this fails with EBUSY, so none is entered. */
    if (err->errnum == EISDIR && unlink_one(call, dir, name, AT_REMOVEDIR, err) == 0)
        return 0;
    if (err->errnum != ENOTEMPTY)
        return -1;
    if (depth == WALK_MAX_DEPTH)
        return error_set(err, ERROR_INVALID, "%.300s is more than %d directories deep; run rm -r",
                         call->path, WALK_MAX_DEPTH);

    cleanup_names struct names names = {0};
    cleanup_close int folder = reach(dir, name, O_DIRECTORY | O_NOFOLLOW, err);
    if (folder < 0 || home_check_wanted(call->stream, err) < 0 ||
        names_read(folder, name, &names, err) < 0)
        return -1;
    for (int i = 0; i < names.count; i++)
        if (remove_name(call, folder, names.items[i]->d_name, depth + 1, err) < 0)
            return -1;
    return unlink_one(call, dir, name, AT_REMOVEDIR, err);
}

int file_remove(const struct file_call *call, struct error *err)
{
    const char *name;
    cleanup_close int parent = reach_parent(call->path, false, &name, err);
    if (parent < 0)
        return err->kind == ERROR_NOT_FOUND ? 0 : -1;
    return remove_name(call, parent, name, 0, err);
}
