/* The blobs: bytes by key, as files in a folder. Keys are 32 hex digits. Any thread may call. */
#pragma once

#include "base/buf.h"

struct blobs;
struct settings;

struct blob_key {
    char text[33];
};

/* Of the one blob that a session has for itself, which goes to the trash when the session does. */
struct blob_key blobs_key_of_session(const char *session_id);

/* Uses blobs/ in the folder `dir`, and removes what a crash left half-written there. */
int blobs_open(const struct settings *settings, int dir, struct blobs **out, struct error *err);
void blobs_close(struct blobs *blobs);

/* Left to the records, which share the disk. Deleting a session and collecting its chunks both
 * write to them, so a disk that snapshots had filled could never be emptied again. */
#define BLOBS_RESERVE_BYTES ((size_t)16 << 20)

/* Fails unless `size` bytes of the disk are free. */
int blobs_check_room(struct blobs *blobs, size_t size, struct error *err);

/* Atomic. It is durable once blobs_sync has returned for its key. */
int blobs_put(struct blobs *blobs, const char *key, const void *data, size_t size,
              struct error *err);
/* `keys` holds each key and a NUL. */
int blobs_sync(struct blobs *blobs, const struct buf *keys, struct error *err);

/* Appends it. A missing one is ERROR_NOT_FOUND. */
int blobs_get(struct blobs *blobs, const char *key, size_t limit, struct buf *out,
              struct error *err);

/* A missing one is no error. */
int blobs_delete(struct blobs *blobs, const char *key, struct error *err);

/* For those who read a blob, change it and put it back. Set `key`; the lock must stay where it is
 * until it is unlocked. */
struct blob_lock {
    struct blob_key key;
    struct blob_lock *next; /* private */
};

void blobs_lock(struct blobs *blobs, struct blob_lock *lock);
void blobs_unlock(struct blobs *blobs, struct blob_lock *lock);
