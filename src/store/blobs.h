/* The blobs: bytes by key, in a folder, an object store or Valkey. Keys are 32 hex digits. Any
 * thread may call. Whatever keeps a remote store from answering is ERROR_UNAVAILABLE. */
#pragma once

#include <pthread.h>
#include <stdint.h>

#include "base/buf.h"

struct blobs;
struct records;
struct settings;

struct blob_key {
    char text[33];
};

/* Of the one blob that a session has for itself, which goes to the trash when the session does. */
struct blob_key blobs_key_of_session(const char *session_id);

/* Opens SANDBOX_WORKSPACE_BACKEND, and fails if it does not answer. For files it uses blobs/ in the
 * state folder `dir`, and removes what a crash left half-written there. Borrows both. */
int blobs_open(const struct settings *settings, int dir, struct blobs **out, struct error *err);
void blobs_close(struct blobs *blobs);

/* Left to the records, which share the disk. Deleting a session and collecting its chunks both
 * write to them, so a disk that snapshots had filled could never be emptied again. */
#define BLOBS_RESERVE_BYTES ((size_t)16 << 20)

/* Fails unless `size` bytes of the state folder's disk are free, or nothing is kept there. */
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

struct blob_entry {
    struct blob_key key;
    int64_t written_at; /* in milliseconds since 1970 */
};

/* Appends a page of struct blob_entry, and returns 1 if more follow. `size` is only a wish, and a
 * page may be empty. `cursor` starts empty. A blob that is there throughout comes at least once, in
 * no order. */
int blobs_list(struct blobs *blobs, int size, struct buf *cursor, struct buf *out,
               struct error *err);

/* A put or a get that runs beside its caller, if the store is far enough away for that to pay. */
#define BLOBS_OVERLAP_MAX 16

struct blob_job {
    struct blob_key key;
    struct buf data; /* to put, or to append to; the caller frees it */
    bool put;
    size_t limit; /* of a get */

    /* Private. */
    struct blobs *blobs;
    pthread_t thread;
    bool running;
    int result;
    struct error error;
};

/* How many jobs one caller should have under way: from 1 to BLOBS_OVERLAP_MAX. */
size_t blobs_overlap(const struct blobs *blobs);
/* The job must be left alone until blobs_finish, which waits for it and gives its result. */
void blobs_start(struct blobs *blobs, struct blob_job *job);
int blobs_finish(struct blob_job *job, struct error *err);

/* At start: fails unless these are the blobs that go with these records. A new store is marked. */
int blobs_bind(struct blobs *blobs, struct records *records, struct error *err);

#define BLOBS_STRAY_AGE_MS (INT64_C(24) * 3600 * 1000)
#define BLOBS_SWEEP_MAX 10000

struct blob_sweep {
    int64_t now;
    bool dry_run;
    bool (*should_stop)(void *context); /* or NULL */
    void *context;
    int64_t removed; /* the result, also after a failure */
};

/* Deletes up to BLOBS_SWEEP_MAX blobs that no record names and that are older than
 * BLOBS_STRAY_AGE_MS, but only from a store that bears the mark of these records. */
int blobs_sweep(struct blobs *blobs, struct records *records, struct blob_sweep *sweep,
                struct error *err);

/* For those in one process who read a blob, change it and put it back. Set `key`; the lock must
 * stay where it is until it is unlocked. */
struct blob_lock {
    struct blob_key key;
    struct blob_lock *next; /* private */
};

void blobs_lock(struct blobs *blobs, struct blob_lock *lock);
void blobs_unlock(struct blobs *blobs, struct blob_lock *lock);
