/* The restore operation: a snapshot's entries, applied to a new worker's root.
 *
 * They go through the overlay, not into its layers, which must not be written behind its back. */
#include <string.h>
#include <sys/xattr.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/util.h"
#include "base/walk.h"
#include "guest/guest.h"
#include "guest/shortage.h"

/* From this size on, waiting out a clock tick is cheaper than reading the last files again. */
#define WORTH_SETTLING_BYTES (8 * MIB)
#define TICK_US 10000

struct restore {
    struct wire_stream *stream;
    int root;
    bool variables;
    bool in_pod;
    struct buf pages;
    struct buf entries; /* of struct manifest_entry, which borrow from `pages` */
    struct buf chunk;
    size_t bytes;
};

static void restore_free(struct restore *restore)
{
    close_fd(&restore->root);
    buf_free(&restore->pages);
    buf_free(&restore->entries);
    buf_free(&restore->chunk);
}

static int want(struct restore *restore, const struct buf *list, struct error *err)
{
    if (buf_check(list, err) < 0)
        return -1;
    return wire_send(restore->stream, MESSAGE_WANT, list->data, list->length, NO_DEADLINE, err);
}

static int next_chunk(struct restore *restore, struct error *err)
{
    return message_expect(restore->stream, MESSAGE_DATA, CHUNK_MAX_BYTES, &restore->chunk, NULL,
                          NO_DEADLINE, err);
}

static int fetch_pages(struct restore *restore, struct error *err)
{
    cleanup_buf struct buf root = {0};
    cleanup_buf struct buf pages = {0};
    cleanup_buf struct buf list = {0};
    if (message_expect(restore->stream, MESSAGE_MANIFEST, MANIFEST_ROOT_MAX_BYTES, &root, NULL,
                       NO_DEADLINE, err) < 0 ||
        manifest_read_root(&root, &pages, err) < 0)
        return -1;
    size_t count = BUF_COUNT(&pages, struct manifest_page);
    for (size_t i = 0; i < count; i++)
        buf_put_chunk_ref(&list, &BUF_ITEMS(&pages, struct manifest_page)[i].chunk);
    if (want(restore, &list, err) < 0)
        return -1;
    for (size_t i = 0; i < count; i++) {
        if (next_chunk(restore, err) < 0)
            return -1;
        buf_append(&restore->pages, restore->chunk.data, restore->chunk.length);
    }
    return buf_check(&restore->pages, err);
}

static int read_entries(struct restore *restore, struct error *err)
{
    cleanup_buf struct buf list = {0};
    struct cursor pages = cursor_of(&restore->pages);
    struct manifest_entry entry;
    int found;
    while ((found = manifest_next_entry(&pages, &entry, err)) > 0) {
        if (!restore->variables && path_covers(CHECKPOINT_FOLDER, entry.path))
            continue;
        buf_append(&restore->entries, &entry, sizeof entry);
        for (struct manifest_extent extent; manifest_next_extent(&entry.extents, &extent);)
            buf_put_chunk_ref(&list, &extent.chunk);
    }
    return found < 0 || buf_check(&restore->entries, err) < 0 ? -1 : want(restore, &list, err);
}

/* Blocks of zeros stay holes, so that a sparse file is no larger than it was. */
static int write_extent(int fd, const struct buf *data, uint64_t offset, struct error *err)
{
    for (size_t start = 0, end = 0; start < data->length; start = end += CHUNK_BLOCK_BYTES) {
        while (end < data->length && !chunk_block_is_zeros(data->data, end, data->length))
            end += CHUNK_BLOCK_BYTES;
        size_t length = MIN(end, data->length) - start;
        if (length && lseek(fd, (off_t)(offset + start), SEEK_SET) < 0)
            return error_errno(err, "seek");
        if (io_write_all(fd, data->data + start, length, err) < 0)
            return -1;
    }
    return 0;
}

/* Counts the extents that it has taken off the stream in `entry`. */
static int make_file(struct restore *restore, int parent, const char *name,
                     struct manifest_entry *entry, struct error *err)
{
    cleanup_close int fd = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || ftruncate(fd, (off_t)entry->size) < 0)
        return error_errno(err, "create it");
    for (struct manifest_extent extent; manifest_next_extent(&entry->extents, &extent);) {
        if (next_chunk(restore, err) < 0 ||
            write_extent(fd, &restore->chunk, extent.offset, err) < 0)
            return -1;
        restore->bytes += restore->chunk.length;
    }
    return 0;
}

static int make(struct restore *restore, struct manifest_entry *entry, struct error *err)
{
    const char *name;
    cleanup_close int parent = io_open_parent_beneath(restore->root, entry->path, &name, err);
    struct stat status;
    if (parent < 0)
        return -1;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
        /* A pod's writable folders start empty, and cannot be removed. */
        bool replaces = entry->opaque && !restore->in_pod;
        if (entry->type == ENTRY_FOLDER && !replaces && S_ISDIR(status.st_mode))
            return 0;
        if (walk_remove(parent, name, err) < 0)
            return -1;
    }
    if (entry->type == ENTRY_FILE)
        return make_file(restore, parent, name, entry, err);

    int result = entry->type == ENTRY_FOLDER    ? mkdirat(parent, name, 0700)
                 : entry->type == ENTRY_SYMLINK ? symlinkat(entry->target, parent, name)
                 : entry->type == ENTRY_HARD_LINK
                     ? linkat(restore->root, entry->target, parent, name, 0)
                 : entry->type == ENTRY_FIFO ? mkfifoat(parent, name, 0600)
                                             : 0;
    return result < 0 ? error_errno(err, "create it") : 0;
}

/* Outside the home folder, a changed template, a service that is no longer root or a pod may refuse
 * entries. That must not cost the user the rest. */
static bool may_be_left_out(const struct manifest_entry *entry, const struct error *why)
{
    const char *path = entry->type == ENTRY_HARD_LINK ? entry->target : entry->path;
    return why->kind != ERROR_LOST && why->errnum != ENOSPC && !is_shortage(why->errnum) &&
           (strncmp(path, "home/", 5) != 0 || strncmp(entry->path, "home/", 5) != 0);
}

static int make_all(struct restore *restore, struct error *err)
{
    size_t left_out = 0;
    for (size_t i = 0; i < BUF_COUNT(&restore->entries, struct manifest_entry); i++) {
        struct manifest_entry entry = BUF_ITEMS(&restore->entries, struct manifest_entry)[i];
        if (make(restore, &entry, err) == 0)
            continue;
        if (err->errnum == ENOSPC)
            return error_set(err, ERROR_TOO_LARGE,
                             "the snapshot does not fit SANDBOX_WORKER_DISK_BYTES");
        if (!may_be_left_out(&entry, err))
            return error_wrap(err, "/%.300s", entry.path);
        if (!left_out++)
            message_send_notice(restore->stream, "/%.300s could not be restored: %s", entry.path,
                                err->message);
        BUF_ITEMS(&restore->entries, struct manifest_entry)[i].type = ENTRY_DELETED;
        for (struct manifest_extent extent; manifest_next_extent(&entry.extents, &extent);)
            if (next_chunk(restore, err) < 0)
                return -1;
    }
    if (left_out > 1)
        message_send_notice(restore->stream, "Nor could %zu more paths outside the home folder.",
                            left_out - 1);
    return 0;
}

/* An owner or an attribute that this jail cannot have is passed over. Fails only on a
 * shortage, with errno set. */
static int set_attributes(int root, struct manifest_entry entry)
{
    if (entry.type == ENTRY_DELETED || entry.type == ENTRY_HARD_LINK)
        return 0;
    /* The owner first, because changing it clears set-id bits and file capabilities. */
    bool owned = fchownat(root, entry.path, entry.uid, entry.gid, AT_SYMLINK_NOFOLLOW) == 0;
    if (!owned && is_shortage(errno))
        return -1;

    cleanup_close int fd =
        entry.xattrs.left ? openat(root, entry.path, O_PATH | O_NOFOLLOW | O_CLOEXEC) : -1;
    if (entry.xattrs.left && fd < 0 && is_shortage(errno))
        return -1;
    while (fd >= 0 && entry.xattrs.left && !entry.xattrs.failed) {
        const char *name = cursor_string(&entry.xattrs);
        struct cursor value = cursor_block(&entry.xattrs);
        if (setxattr(fd_path_of(fd).text, name, value.data, value.left, 0) < 0 &&
            is_shortage(errno))
            return -1;
    }
    /* After those, which without capabilities need the right to write. */
    if (entry.type != ENTRY_SYMLINK &&
        fchmodat(root, entry.path, owned ? entry.mode : entry.mode & 01777, 0) < 0)
        return is_shortage(errno) ? -1 : 0;
    const struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}, entry.modified};
    return utimensat(root, entry.path, times, AT_SYMLINK_NOFOLLOW) < 0 && is_shortage(errno) ? -1
                                                                                             : 0;
}

int guest_restore(struct guest *guest, struct wire_stream *stream, json_t *request,
                  struct error *err)
{
    struct workspace *workspace = &guest->workspace;
    SCOPED_LOCK(&workspace->mutex);
    __attribute__((cleanup(restore_free))) struct restore restore = {
        .stream = stream,
        .root = open("/", O_PATH | O_CLOEXEC),
        .in_pod = workspace->layers.in_pod,
        .variables = !json_is_false(json_object_get(request, "variables")),
    };
    if (fetch_pages(&restore, err) < 0 || read_entries(&restore, err) < 0 ||
        make_all(&restore, err) < 0)
        return -1;

    /* Only now: making a folder's contents sets its time, and would inherit its default ACL.
     * Contents first, since a folder's mode may shut out a guest that has no capabilities. */
    const struct manifest_entry *entries = BUF_ITEMS(&restore.entries, struct manifest_entry);
    size_t count = BUF_COUNT(&restore.entries, struct manifest_entry);
    for (size_t i = count; i-- > 0;)
        if (set_attributes(restore.root, entries[i]) < 0)
            return error_errno(err, "set the attributes of /%.300s", entries[i].path);
    for (size_t i = 0; i < count; i++)
        if (entries[i].type == ENTRY_FILE)
            scan_seed(&workspace->scan, workspace->layers, &entries[i]);
    if (restore.bytes >= WORTH_SETTLING_BYTES)
        usleep(TICK_US);
    scan_settle(&workspace->scan);
    workspace->unrestored = false;
    return message_send_json(stream, MESSAGE_DONE, json_object(), NO_DEADLINE, err);
}
