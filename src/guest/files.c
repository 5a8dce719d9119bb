/* The write, read and remove operations: one path in the home folder, as a stream. */
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/random.h"
#include "base/util.h"
#include "base/walk.h"
#include "guest/guest.h"
#include "guest/home.h"

typedef int path_operation(int home, const char *path, struct wire_stream *stream,
                           const json_t *request, struct error *err);

static int perform(path_operation *operation, struct wire_stream *stream, const json_t *request,
                   struct error *err)
{
    cleanup_buf struct buf path = {0};
    if (message_expect(stream, MESSAGE_PATH, PATH_MAX, &path, NULL, NO_DEADLINE, err) < 0)
        return -1;
    cleanup_close int home = home_open_as_user(err);
    if (home < 0 || operation(home, buf_text(&path), stream, request, err) < 0)
        return home_blame_request(err);
    return message_send_json(stream, MESSAGE_DONE, json_object(), NO_DEADLINE, err);
}

/* Under another name first, so that an upload that breaks off leaves the old file whole. */
static int replace_file(int parent, const char *name, mode_t mode, struct wire_stream *stream,
                        struct error *err)
{
    char draft[] = UPLOAD_PREFIX "0123456789ab";
    if (random_hex(draft + strlen(UPLOAD_PREFIX), sizeof draft - strlen(UPLOAD_PREFIX), err) < 0)
        return -1;
    cleanup_close int file = openat(parent, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return error_errno(err, "create %s", name);
    int result = home_receive_data(stream, file, err);
    if (result == 0 && (fchmod(file, mode) < 0 || renameat(parent, draft, parent, name) < 0))
        result = error_errno(err, "write %s", name);
    if (result < 0)
        unlinkat(parent, draft, 0);
    return result;
}

static int write_path(int home, const char *path, struct wire_stream *stream, const json_t *request,
                      struct error *err)
{
    const char *name;
    if (io_make_parents_beneath(home, path, err) < 0)
        return -1;
    cleanup_close int parent = io_open_parent_beneath(home, path, &name, err);
    if (parent < 0)
        return -1;
    bool folder = json_is_true(json_object_get(request, "folder"));
    struct stat old;
    bool exists = fstatat(parent, name, &old, AT_SYMLINK_NOFOLLOW) == 0;
    if (exists && folder != S_ISDIR(old.st_mode))
        return error_set(err, ERROR_INVALID, "%s is %s", path,
                         folder ? "not a folder" : "a folder");

    int64_t mode = exists && S_ISREG(old.st_mode) ? old.st_mode & 0777 : folder ? 0755 : 0644;
    if (json_field_integer(request, "mode", 0, 0777, &mode, err) < 0)
        return -1;
    if (!folder)
        return replace_file(parent, name, (mode_t)mode, stream, err);
    if (!exists && mkdirat(parent, name, (mode_t)mode) < 0 && errno != EEXIST)
        return error_errno(err, "create the folder %s", path);
    return 0;
}

struct listing {
    struct buf entries;
    size_t count;
};

static int list_entry(void *context, const struct walk_entry *found, struct error *err)
{
    (void)err;
    struct listing *listing = context;
    struct manifest_entry entry = entry_of_status(found->name, &found->status);
    char target[PATH_MAX] = "";
    if (entry.type == ENTRY_SYMLINK &&
        readlinkat(found->dir, found->name, target, sizeof target - 1) > 0)
        entry.target = target;
    manifest_put_entry(&listing->entries, &entry);
    /* One more than the limit tells the service that there are more. */
    return ++listing->count > MESSAGE_MAX_LISTED ? WALK_STOP : WALK_SKIP;
}

static int send_listing(int folder, struct wire_stream *stream, struct error *err)
{
    struct listing listing = {0};
    int result = walk_tree(folder, ".", list_entry, &listing, err);
    cleanup_buf struct buf entries = listing.entries;
    if (result < 0 || buf_check(&entries, err) < 0)
        return -1;
    return wire_send(stream, MESSAGE_LISTING, entries.data, entries.length, NO_DEADLINE, err);
}

static int read_path(int home, const char *path, struct wire_stream *stream, const json_t *request,
                     struct error *err)
{
    (void)request;
    cleanup_close int fd = io_open_beneath(home, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0, err);
    struct stat status;
    if (fd < 0 && err->errnum == ENOTDIR)
        return error_set(err, ERROR_NOT_FOUND, "there is no file %s", path);
    if (fd < 0 || fstat(fd, &status) < 0)
        return fd < 0 ? -1 : error_errno(err, "examine %s", path);
    if (S_ISDIR(status.st_mode))
        return send_listing(fd, stream, err);
    if (!S_ISREG(status.st_mode))
        return error_set(err, ERROR_INVALID, "%s is not a file or a folder", path);

    json_t *header = json_pack("{s:I, s:i}", "size", (json_int_t)status.st_size, "mode",
                               (int)status.st_mode & 0777);
    if (message_send_json(stream, MESSAGE_FILE, header, NO_DEADLINE, err) < 0)
        return -1;
    return home_send_data(stream, fd, (size_t)status.st_size, err);
}

static int remove_path(int home, const char *path, struct wire_stream *stream,
                       const json_t *request, struct error *err)
{
    (void)stream;
    (void)request;
    const char *name;
    cleanup_close int parent = io_open_parent_beneath(home, path, &name, err);
    struct stat status;
    if (parent < 0 || fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return parent < 0 ? -1 : error_errno(err, "remove %s", path);
    return walk_remove(parent, name, err);
}

int guest_write(struct guest *guest, struct wire_stream *stream, json_t *request, struct error *err)
{
    (void)guest;
    return perform(write_path, stream, request, err);
}

int guest_read(struct guest *guest, struct wire_stream *stream, json_t *request, struct error *err)
{
    (void)guest;
    return perform(read_path, stream, request, err);
}

int guest_remove(struct guest *guest, struct wire_stream *stream, json_t *request,
                 struct error *err)
{
    (void)guest;
    return perform(remove_path, stream, request, err);
}
