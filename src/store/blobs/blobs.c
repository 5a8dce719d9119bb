/* What is the same for every backend of the blobs. */
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>

#include "base/thread.h"
#include "base/util.h"
#include "store/blobs/backend.h"

struct blob_key blobs_key_of_session(const char *session_id)
{
    struct blob_key key;
    snprintf(key.text, sizeof key.text, "%.20s000000000000", session_id);
    return key;
}

static const struct blob_backend *find_backend(const char *name)
{
    static const struct blob_backend *const all[] = {&blob_files, &blob_objects, &blob_valkey};
    for (size_t i = 0; i < ARRAY_SIZE(all); i++)
        if (strcmp(all[i]->name, name) == 0)
            return all[i];
    return NULL;
}

int blobs_open(const struct settings *settings, int dir, struct blobs **out, struct error *err)
{
    const struct blob_backend *backend = find_backend(settings->workspace_backend);
    if (!backend)
        return error_set(err, ERROR_INVALID,
                         "SANDBOX_WORKSPACE_BACKEND must be file, object_store or redis");
    struct blobs *blobs = malloc(sizeof *blobs);
    if (!blobs)
        return error_no_memory(err);
    *blobs = (struct blobs){.backend = backend,
                            .settings = settings,
                            .dir = dir,
                            .mutex = PTHREAD_MUTEX_INITIALIZER,
                            .unlocked = PTHREAD_COND_INITIALIZER};
    if (backend->open(blobs, err) < 0) {
        blobs_close(blobs);
        return -1;
    }
    *out = blobs;
    return 0;
}

void blobs_close(struct blobs *blobs)
{
    if (blobs)
        blobs->backend->close(blobs);
    free(blobs);
}

int blobs_check_room(struct blobs *blobs, size_t size, struct error *err)
{
    if (blobs_are_remote(blobs) && *blobs->settings->database_url)
        return 0;
    struct statvfs disk;
    if (fstatvfs(blobs->dir, &disk) < 0 || !disk.f_blocks || disk.f_bavail * disk.f_frsize >= size)
        return 0;
    return error_set(err, ERROR_INTERNAL,
                     "the disk of the state folder is full, but for a little kept for the records; "
                     "delete files or sessions, or make room on it");
}

int blobs_put(struct blobs *blobs, const char *key, const void *data, size_t size,
              struct error *err)
{
    return blobs->backend->put(blobs, key, data, size, err);
}

int blobs_sync(struct blobs *blobs, const struct buf *keys, struct error *err)
{
    return blobs->backend->sync ? blobs->backend->sync(blobs, keys, err) : 0;
}

int blobs_get(struct blobs *blobs, const char *key, size_t limit, struct buf *out,
              struct error *err)
{
    return blobs->backend->get(blobs, key, limit, out, err);
}

int blobs_delete(struct blobs *blobs, const char *key, struct error *err)
{
    return blobs->backend->remove(blobs, key, err);
}

void blobs_add_entry(struct buf *out, const char *name, int64_t written_at)
{
    struct blob_entry entry = {.written_at = written_at};
    size_t length = sizeof entry.key.text - 1;
    if (strspn(name, "0123456789abcdef") != length || name[length])
        return;
    memcpy(entry.key.text, name, length);
    buf_append(out, &entry, sizeof entry);
}

int blobs_list(struct blobs *blobs, int size, struct buf *cursor, struct buf *out,
               struct error *err)
{
    int more = blobs->backend->list(blobs, size, cursor, out, err);
    return more < 0 || buf_check(cursor, err) < 0 || buf_check(out, err) < 0 ? -1 : more;
}

size_t blobs_overlap(const struct blobs *blobs)
{
    return MAX(blobs->backend->overlap, 1);
}

static void *run_job(void *argument)
{
    struct blob_job *job = argument;
    const char *key = job->key.text;
    job->result = job->put
                      ? blobs_put(job->blobs, key, job->data.data, job->data.length, &job->error)
                      : blobs_get(job->blobs, key, job->limit, &job->data, &job->error);
    return NULL;
}

void blobs_start(struct blobs *blobs, struct blob_job *job)
{
    struct error ignored;
    job->blobs = blobs;
    job->running =
        blobs_overlap(blobs) > 1 && thread_start(&job->thread, run_job, job, &ignored) == 0;
    if (!job->running)
        run_job(job);
}

int blobs_finish(struct blob_job *job, struct error *err)
{
    if (job->running)
        pthread_join(job->thread, NULL);
    job->running = false;
    if (job->result < 0)
        *err = job->error;
    return job->result;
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
