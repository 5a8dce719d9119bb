/* What a backend of the blobs provides. Its functions mean what those of store/blobs.h do. */
#pragma once

#include "base/settings.h"
#include "store/blobs.h"

struct blobs {
    const struct blob_backend *backend;
    const struct settings *settings;
    int dir;     /* the state folder, or one on its disk */
    void *state; /* the backend's */

    pthread_mutex_t mutex;
    pthread_cond_t unlocked;
    struct blob_lock *locks;
};

struct blob_backend {
    const char *name;
    size_t overlap;
    int (*open)(struct blobs *blobs, struct error *err);
    void (*close)(struct blobs *blobs); /* also after an open that failed */
    int (*put)(struct blobs *blobs, const char *key, const void *data, size_t size,
               struct error *err);
    int (*sync)(struct blobs *blobs, const struct buf *keys, struct error *err); /* or NULL */
    int (*get)(struct blobs *blobs, const char *key, size_t limit, struct buf *out,
               struct error *err);
    int (*remove)(struct blobs *blobs, const char *key, struct error *err);
    int (*list)(struct blobs *blobs, int size, struct buf *cursor, struct buf *out,
                struct error *err);
};

extern const struct blob_backend blob_files, blob_objects, blob_valkey;

static inline bool blobs_are_remote(const struct blobs *blobs)
{
    return blobs->backend != &blob_files;
}

/* For a listing. A name that is no key is somebody else's, and is left out. */
void blobs_add_entry(struct buf *out, const char *name, int64_t written_at);

#define blobs_missing(err) error_set(err, ERROR_NOT_FOUND, "its blob is missing")
#define blobs_too_large(err, limit) \
    error_set(err, ERROR_TOO_LARGE, "its blob is larger than %zu bytes", limit)
