/* The records of rentals and seeds, under the rules of records.h. */
#pragma once

#include "store/records.h"

struct rental_record {
    char id[RECORD_ID_SIZE];
    char owner[OWNER_SIZE];
    json_t *terms; /* a reference, which rental_record_free drops */
    bool paused;
    int64_t started_at, end_at;

    /* Read from its sandbox's record. */
    bool has_snapshot;
    bool unsaved;
};

void rental_record_free(struct rental_record *record);
#define cleanup_rental_record __attribute__((cleanup(rental_record_free)))

/* `request_key` may be "". Returns 0 if the owner has a rental with that key already. */
int records_rental_insert(struct records *records, const struct rental_record *rental,
                          const char *request_key, struct error *err);
/* These two replace *out, and return 0 if there is none. */
int records_rental_get(struct records *records, const char *id, struct rental_record *out,
                       struct error *err);
int records_rental_get_by_key(struct records *records, const char *owner, const char *request_key,
                              struct rental_record *out, struct error *err);

/* A place in the order of start times. */
struct rental_cursor {
    int64_t started_at;
    char id[RECORD_ID_SIZE];
};

/* Appends the struct rental_record that follow `after`. Free each, also after a failure. */
int records_rental_list(struct records *records, const char *owner, bool ascending,
                        const struct rental_cursor *after, int64_t limit, struct buf *out,
                        struct error *err);

/* The same for those of any owner that are not paused, and whose sandbox has a lease. */
int records_rental_list_running(struct records *records, int64_t limit, struct buf *out,
                                struct error *err);

struct rental_deadline {
    char id[RECORD_ID_SIZE];
    int64_t end_at;
};

/* Appends those of the rentals that are not paused, the earliest first. */
int records_rental_deadlines(struct records *records, int64_t limit, struct buf *out,
                             struct error *err);

/* Writes terms, paused and end_at. Synced, or a power cut could bring back an old
 * deadline, or hide that it had been resumed. */
int records_rental_update(struct records *records, const struct rental_record *rental,
                          struct error *err);
/* Clears `unsaved`, once its holder has heard of the work that was lost. */
int records_rental_accept_loss(struct records *records, const char *id, struct error *err);
/* Leaves its sandbox to the caller. */
int records_rental_delete(struct records *records, const char *id, struct error *err);
/* At the start, when nothing runs: deletes the rentals that have no snapshot, with their sandboxes.
 */
int records_rentals_delete_unstored(struct records *records, struct error *err);

/* Seeds, as objects {name, sandbox_id, env}. The caller owns those that it is given, which are NULL
 * if there is none. */
int records_seed_get(struct records *records, const char *owner, const char *name, json_t **seed,
                     struct error *err);
/* These two are synced, and leave the sandbox of the seed that went to the caller. */
int records_seed_put(struct records *records, const char *owner, const json_t *seed,
                     const char *source_id, json_t **replaced, struct error *err);
int records_seed_delete(struct records *records, const char *owner, const char *name,
                        json_t **deleted, struct error *err);

/* An empty text asks for nothing. */
struct seed_filter {
    const char *after, *source_id, *name;
    int64_t limit;
};

/* Appends to the array `names`, in their order. */
int records_seed_list(struct records *records, const char *owner, const struct seed_filter *filter,
                      json_t *names, struct error *err);
