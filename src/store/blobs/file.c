/* Blobs as files: blobs/XX/KEY, where XX is the key's start. */
#include "store/blobs.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/io.h"
#include "base/random.h"
#include "base/util.h"
#include "base/walk.h"

#define DRAFTS "drafts"
#define FOLDER_COUNT 256

struct blobs {
    int dir;
    pthread_mutex_t mutex;
    pthread_cond_t unlocked;
    struct blob_lock *locks;
};

struct blob_key blobs_key_of_session(const char *session_id)
{
    struct blob_key key;
    snprintf(key.text, sizeof key.text, "%.20s000000000000", session_id);
    return key;
}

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

int blobs_open(const struct settings *settings, int dir, struct blobs **out, struct error *err)
{
    (void)settings;
    if (io_make_dirs(dir, "blobs", 0700, err) < 0)
        return -1;
    cleanup_close int fd = io_open_beneath(dir, "blobs", O_RDONLY | O_DIRECTORY, 0, err);
    if (fd < 0 || walk_remove(fd, DRAFTS, err) < 0 || io_make_dirs(fd, DRAFTS, 0700, err) < 0 ||
        sync_folder(dir, ".", err) < 0)
        return -1;
    if (!(*out = malloc(sizeof **out)))
        return error_no_memory(err);
    **out = (struct blobs){.dir = take_fd(&fd),
                           .mutex = PTHREAD_MUTEX_INITIALIZER,
                           .unlocked = PTHREAD_COND_INITIALIZER};
    return 0;
}

void blobs_close(struct blobs *blobs)
{
    if (blobs)
        close(blobs->dir);
    free(blobs);
}

int blobs_check_room(struct blobs *blobs, size_t size, struct error *err)
{
    struct statvfs disk;
    if (fstatvfs(blobs->dir, &disk) < 0 || !disk.f_blocks || disk.f_bavail * disk.f_frsize >= size)
        return 0;
    return error_set(err, ERROR_INTERNAL,
                     "the disk of the state folder is full, but for a little kept for the records; "
                     "delete files or sessions, or make room on it");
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

int blobs_put(struct blobs *blobs, const char *key, const void *data, size_t size,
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

int blobs_sync(struct blobs *blobs, const struct buf *keys, struct error *err)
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

int blobs_get(struct blobs *blobs, const char *key, size_t limit, struct buf *out,
              struct error *err)
{
    if (io_read_file(blobs->dir, path_of(key).text, limit, out, err) == 0)
        return 0;
    return err->errnum == ENOENT ? error_set(err, ERROR_NOT_FOUND, "its blob is missing") : -1;
}

int blobs_delete(struct blobs *blobs, const char *key, struct error *err)
{
    if (unlinkat(blobs->dir, path_of(key).text, 0) < 0 && errno != ENOENT)
        return error_errno(err, "delete the blob %s", key);
    return 0;
}

/* The link that points at the key's lock, or else the list's last, which is NULL. */
static struct blob_lock **find_lock(struct blobs *blobs, const struct blob_key *key)
{
    struct blob_lock **link = &blobs->locks;
    while (*link && strcmp((*link)->key.text, key->text) != 0)
        link = &(*link)->next;
    return link;
}

void blobs_lock(struct blobs *blobs, struct blob_lock *lock)
{
    SCOPED_LOCK(&blobs->mutex);
    while (*find_lock(blobs, &lock->key))
        pthread_cond_wait(&blobs->unlocked, &blobs->mutex);
    lock->next = blobs->locks;
    blobs->locks = lock;
}

void blobs_unlock(struct blobs *blobs, struct blob_lock *lock)
{
    SCOPED_LOCK(&blobs->mutex);
    *find_lock(blobs, &lock->key) = lock->next;
    pthread_cond_broadcast(&blobs->unlocked);
}
