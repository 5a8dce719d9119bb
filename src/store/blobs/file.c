/* Blobs as files: blobs/XX/KEY, where XX is the key's start. */
#include "store/blobs/backend.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/random.h"
#include "base/util.h"
#include "base/walk.h"

#define DRAFTS "drafts"
#define FOLDER_COUNT 256

struct blob_path {
    char text[64];
};

static struct blob_path path_of(const char *key)
{
    struct blob_path path;
    snprintf(path.text, sizeof path.text, "%.2s/%.32s", key, key);
    return path;
}

static int sync_folder(int dir, const char *name, struct error *err)
{
    cleanup_close int fd = openat(dir, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT) /* a blob that was deleted before it was ever written */
        return 0;
    return fd < 0 || fsync(fd) < 0 ? error_errno(err, "sync the blobs") : 0;
}

static int file_open(struct blobs *blobs, struct error *err)
{
    int dir = blobs->dir;
    if (io_make_dirs(dir, "blobs", 0700, err) < 0)
        return -1;
    cleanup_close int fd = io_open_beneath(dir, "blobs", O_RDONLY | O_DIRECTORY, 0, err);
    if (fd < 0 || walk_remove(fd, DRAFTS, err) < 0 || io_make_dirs(fd, DRAFTS, 0700, err) < 0 ||
        sync_folder(dir, ".", err) < 0)
        return -1;
    blobs->dir = take_fd(&fd);
    blobs->state = &blobs->dir;
    return 0;
}

static void file_close(struct blobs *blobs)
{
    if (blobs->state)
        close(blobs->dir);
}

static int publish(const struct blobs *blobs, int fd, const char *draft, const char *key,
                   struct error *err)
{
    /* Before the rename: this may replace a blob that another commit already relies on. */
    const char folder[] = {key[0], key[1], '\0'};
    if (fdatasync(fd) < 0 || (mkdirat(blobs->dir, folder, 0700) < 0 && errno != EEXIST) ||
        renameat(blobs->dir, draft, blobs->dir, path_of(key).text) < 0)
        return error_errno(err, "save it");
    return 0;
}

static int file_put(struct blobs *blobs, const char *key, const void *data, size_t size,
                    struct error *err)
{
    char draft[] = DRAFTS "/0123456789abcdef";
    if (blobs_check_room(blobs, size + BLOBS_RESERVE_BYTES, err) < 0 ||
        random_hex(draft + sizeof DRAFTS, sizeof draft - sizeof DRAFTS, err) < 0)
        return -1;
    cleanup_close int fd =
        io_open_beneath(blobs->dir, draft, O_WRONLY | O_CREAT | O_EXCL, 0600, err);
    if (fd >= 0 && io_write_all(fd, data, size, err) == 0 &&
        publish(blobs, fd, draft, key, err) == 0)
        return 0;
    unlinkat(blobs->dir, draft, 0);
    return error_wrap(err, "store a blob in the state folder");
}

static int file_sync(struct blobs *blobs, const struct buf *keys, struct error *err)
{
    bool done[FOLDER_COUNT] = {false};
    for (size_t at = 0; at < keys->length; at += strlen(keys->data + at) + 1) {
        const char folder[] = {keys->data[at], keys->data[at + 1], '\0'};
        size_t number = strtoul(folder, NULL, 16) % FOLDER_COUNT;
        if (!done[number] && sync_folder(blobs->dir, folder, err) < 0)
            return -1;
        done[number] = true;
    }
    if (buf_check(keys, err) < 0)
        return -1;
    return keys->length ? sync_folder(blobs->dir, ".", err) : 0;
}

static int file_get(struct blobs *blobs, const char *key, size_t limit, struct buf *out,
                    struct error *err)
{
    if (io_read_file(blobs->dir, path_of(key).text, limit, out, err) == 0)
        return 0;
    return err->errnum == ENOENT ? blobs_missing(err) : -1;
}

static int file_delete(struct blobs *blobs, const char *key, struct error *err)
{
    if (unlinkat(blobs->dir, path_of(key).text, 0) < 0 && errno != ENOENT)
        return error_errno(err, "delete the blob %s", key);
    return 0;
}

/* A page is a folder. */
static int file_list(struct blobs *blobs, int size, struct buf *cursor, struct buf *out,
                     struct error *err)
{
    (void)size;
    unsigned number = (unsigned)strtoul(buf_text(cursor), NULL, 16) % FOLDER_COUNT;
    char name[3];
    snprintf(name, sizeof name, "%02x", number);
    buf_truncate(cursor, 0);
    buf_printf(cursor, "%x", number + 1);

    cleanup_close int fd = openat(blobs->dir, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    cleanup_dir DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder && errno != ENOENT)
        return error_errno(err, "list the blobs");
    if (folder)
        take_fd(&fd);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        struct stat status;
        if (fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            blobs_add_entry(out, entry->d_name, (int64_t)status.st_mtime * 1000);
    }
    return number + 1 < FOLDER_COUNT;
}

const struct blob_backend blob_files = {
    .name = "file",
    .open = file_open,
    .close = file_close,
    .put = file_put,
    .sync = file_sync,
    .get = file_get,
    .remove = file_delete,
    .list = file_list,
};
