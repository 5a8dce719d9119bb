/* The records: everything durable but the larger chunks. They are in SQLite or PostgreSQL, and
 * no SQL shows here.
 *
 * Any thread may call. Each call is one transaction. Those marked "synced" are on disk when they
 * return, with all before them; the others survive the death of the process, and on SQLite, not of
 * the machine. A database that cannot be reached is ERROR_UNAVAILABLE. */
#pragma once

#include "base/json.h"
#include "wire/chunk.h"

#define RECORD_ID_SIZE 21          /* 20 hex digits */
#define SESSION_SANDBOX_ID_SIZE 65 /* another provider has ids of its own */
#define OWNER_SIZE 33
#define SESSION_NAME_MAX 128
#define BLOB_KEY_SIZE 33

struct records;
struct settings;

/* Opens SANDBOX_DATABASE_URL, or else records.db in the folder, and applies the migrations that it
 * lacks. The settings and the folder are borrowed. */
int records_open(const struct settings *settings, int dir, struct records **out, struct error *err);
void records_close(struct records *records);

/* Whether other processes may be using the same records. */
bool records_are_shared(const struct records *records);
/* Whether a write that failed with this error may have been applied all the same, because its
 * answer was lost. Nothing that it would refer to may then be deleted. */
bool records_in_doubt(const struct error *err);

/* Documents: small texts by name. Get returns 0 if there is none. Put is synced. */
int records_document_get(struct records *records, const char *name, struct buf *value,
                         struct error *err);
int records_document_put(struct records *records, const char *name, const char *value,
                         struct error *err);
/* Synced. Puts only if the document is still `expected`, or with NULL, if there is none yet.
 * Returns 0 if it is not. */
int records_document_swap(struct records *records, const char *name, const char *expected,
                          const char *value, struct error *err);

/* Keys, as objects {name, account, admin, run, tools, created_at}. Writes are synced. */
#define RECORDS_MAX_KEYS 1000
int records_key_insert(struct records *records, const json_t *key, const void *digest, size_t size,
                       struct error *err);
/* Appends the key of that digest to the array `keys`, or all if `digest` is NULL. */
int records_key_find(struct records *records, const void *digest, size_t size, json_t *keys,
                     struct error *err);
int records_key_delete(struct records *records, const char *name, struct error *err);

/* Sessions. A write to one that is retired or deleted is ERROR_GONE. */

/* Stored, so the numbers must stay. */
enum turn_state {
    TURN_NONE = 0,
    TURN_OPEN = 1,
    TURN_ENDED = 2,
    TURN_TIMED_OUT = 3,
    TURN_LOST = 4,
    TURN_UNCOMMITTED = 5 /* timed out, and the commit failed with nobody there to be told */
};

struct session_record {
    char id[RECORD_ID_SIZE];
    char owner[OWNER_SIZE];
    char name[SESSION_NAME_MAX + 1];
    char sandbox_id[SESSION_SANDBOX_ID_SIZE]; /* or "" */
    char turn[RECORD_ID_SIZE];
    char step[RECORD_ID_SIZE];
    enum turn_state turn_state;
    int64_t created_at, updated_at;
    bool retiring;
};

/* Creates the session, or moves its updated_at on unless it has been claimed. */
int records_session_use(struct records *records, const char *owner, const char *name, int64_t now,
                        struct session_record *out, struct error *err);
/* The same for a session that must exist: it never brings back one that has just been deleted. */
int records_session_touch(struct records *records, const char *owner, const char *name, int64_t now,
                          struct session_record *out, struct error *err);
/* Synced. Its ledger begins with `notes` (ledger.h), which may be NULL. A name in use is
 * ERROR_CONFLICT. */
int records_session_insert(struct records *records, const char *owner, const char *name,
                           const char *sandbox_id, const json_t *notes, int64_t now,
                           struct error *err);
int records_session_get(struct records *records, const char *owner, const char *name,
                        struct session_record *out, struct error *err);
/* These two append struct session_record: by name, and half-retired ones and then the oldest. */
int records_session_list(struct records *records, const char *owner, const char *after,
                         int64_t limit, struct buf *out, struct error *err);
int records_session_list_idle(struct records *records, int64_t before, int64_t limit,
                              struct buf *out, struct error *err);

struct session_search {
    const char *owner;     /* or "" for all */
    const char *name_part; /* or "" */
    int64_t before;        /* with before_id, the updated_at and id of the previous page's last */
    const char *before_id;
    int64_t limit;
};

/* Appends struct session_record, the last used first. Retired ones are left out. */
int records_session_search(struct records *records, const struct session_search *search,
                           struct buf *out, struct error *err);

/* Synced. ERROR_CONFLICT unless its sandbox is still `expected`, which may be "". */
int records_session_set_sandbox(struct records *records, const char *id, const char *expected,
                                const char *sandbox_id, int64_t now, struct error *err);
int records_session_set_turn(struct records *records, const char *id, const char *turn,
                             const char *step, enum turn_state state, int64_t now,
                             struct error *err);
/* Synced. Returns 1 if the session is now retiring, or 0 if it has been used since `updated_at`. */
int records_session_claim(struct records *records, const char *id, int64_t updated_at, int64_t now,
                          struct error *err);
/* Synced. Gives the sandbox that it had last. */
int records_session_delete(struct records *records, const char *id,
                           char sandbox_id[SESSION_SANDBOX_ID_SIZE], struct error *err);
/* Returns 1 if any record owns the sandbox. */
int records_sandbox_is_owned(struct records *records, const char *sandbox_id, struct error *err);

/* Sandboxes. */

#define RECORD_TEMPLATE_SIZE 64

struct sandbox_record {
    char id[RECORD_ID_SIZE];
    char owner[OWNER_SIZE];
    int64_t created_at;
    int64_t epoch;
    int64_t generation;
    bool unsaved;
    int64_t bytes;
    int64_t processes;
    char template_name[RECORD_TEMPLATE_SIZE];
    int64_t template; /* the revision that its snapshot was made on */
    int64_t parked;
    int64_t lease; /* that runs it, from its creation or a claim to a commit or an unclaim */
};

/* Fills *out with a new id, owned by the caller at epoch 1. Only its lease and
 * template_name are read. */
int records_sandbox_create(struct records *records, const char *owner, const char *deployment,
                           int64_t now, struct sandbox_record *out, struct error *err);
/* `manifest` may be NULL. */
int records_sandbox_get(struct records *records, const char *id, struct sandbox_record *out,
                        struct buf *manifest, struct error *err);
/* Appends struct sandbox_record, by id. */
int records_sandbox_list(struct records *records, const char *deployment, const char *after,
                         int64_t limit, struct buf *out, struct error *err);
/* Makes the caller the owner, and raises sandbox->epoch, unless somebody else has claimed it or
 * committed since it was read. Stores sandbox->lease. */
int records_sandbox_claim(struct records *records, struct sandbox_record *sandbox,
                          struct error *err);
/* After a claim that ran nothing, so that the next owner is not told of lost work. */
int records_sandbox_unclaim(struct records *records, const struct sandbox_record *sandbox,
                            struct error *err);
/* Synced. A new sandbox with the same snapshot. `quota` is on the owner's total, or 0. */
int records_sandbox_fork(struct records *records, const char *id, const char *deployment,
                         int64_t quota, int64_t now, char new_id[RECORD_ID_SIZE],
                         struct error *err);
/* Synced. That there is none is no error. Gives the lease that runs or parked it, or 0. */
int records_sandbox_delete(struct records *records, const char *id, int64_t *lease,
                           struct error *err);

/* Chunks and commits. A call that takes a sandbox_record is fenced: it is ERROR_CONFLICT unless the
 * record still has that epoch and generation. */

struct chunk_record {
    struct chunk_ref ref;
    int64_t id;
    bool ready;                   /* its bytes are stored */
    char blob_key[BLOB_KEY_SIZE]; /* "" if they are kept in the records */
};

/* Appends struct chunk_record for all that the sandbox holds. */
int records_chunks_held(struct records *records, const char *sandbox_id, struct buf *out,
                        struct error *err);

/* Keeps chunks from collection until it is released, or the process ends. If the records are
 * shared, it also lapses after a minute in which the process could not renew it. Zero-initialise
 * it. */
struct records_hold {
    struct records *records;
    int64_t id;
};
void records_release_hold(struct records_hold *hold);
#define cleanup_hold __attribute__((cleanup(records_release_hold)))

/* Puts each chunk, of which only `ref` is given, under `hold`, and fills in the rest. Those that no
 * commit has taken up by its release are collected. Synced if any is to be a blob, so that no blob
 * is ever without a record. */
int records_chunks_pin(struct records *records, const struct sandbox_record *sandbox,
                       struct chunk_record *chunks, size_t count, struct records_hold *hold,
                       struct error *err);

/* `filling` holds pairs of an 8-byte id and a block, for chunks that have no blob. */
int records_chunks_fill(struct records *records, const struct buf *filling, struct error *err);

/* Appends the data too, if the chunk has no blob. */
int records_chunk_read(struct records *records, const char *owner, const struct chunk_ref *ref,
                       struct chunk_record *out, struct buf *data, struct error *err);
/* So that the next commit that has these bytes stores them anew. */
int records_chunk_mark_damaged(struct records *records, int64_t id, struct error *err);

struct commit_record {
    const struct buf *manifest;
    const struct buf *pinned;  /* struct chunk_record, all of them stored by now */
    const struct buf *dropped; /* int64_t ids of the chunks that the sandbox no longer holds */
    int64_t bytes, processes, template, parked;
    int64_t quota; /* on the owner's total, or 0 */
    bool goes_on;  /* under the same lease, so it has unsaved work again from this moment */
};

/* ERROR_TOO_LARGE if growing the sandbox to `bytes` would take its owner past the quota. */
int records_check_quota(struct records *records, const struct sandbox_record *sandbox,
                        int64_t bytes, int64_t quota, struct error *err);

/* Synced. Brings *sandbox up to date. Fails if a pinned chunk has been collected. */
int records_commit(struct records *records, struct sandbox_record *sandbox,
                   const struct commit_record *commit, struct error *err);

/* For a reader: puts under `hold` each chunk that the sandbox lets go of from now on. */
int records_hold(struct records *records, const char *sandbox_id, struct records_hold *hold,
                 struct error *err);

/* Forgets up to `limit` chunks that nothing holds, and appends the keys of blobs to delete, each
 * BLOB_KEY_SIZE long. Synced if there are any. Returns 1 if there may be more to do. */
int records_collect(struct records *records, int64_t limit, struct buf *blob_keys,
                    struct error *err);
int records_forget_blobs(struct records *records, const struct buf *blob_keys, struct error *err);

/* Appends every blob key that a record names, each BLOB_KEY_SIZE long, in any order. */
int records_blob_keys(struct records *records, struct buf *keys, struct error *err);

/* Gives some of the room that collection has freed back to the disk. */
int records_shrink(struct records *records, struct error *err);
