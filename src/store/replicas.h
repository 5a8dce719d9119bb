/* What replicas know of each other, under the rules of records.h: who is present, where each
 * subject is at home, and whose turn a periodic duty is. Times are on the database's clock, so the
 * replicas' own clocks need not agree. */
#pragma once

#include "store/records.h"

#define REPLICA_URL_SIZE 512
#define REPLICA_TRAITS_SIZE 1024

struct replica_record {
    char id[RECORD_ID_SIZE]; /* random, and new for each process */
    char url[REPLICA_URL_SIZE];
    char traits[REPLICA_TRAITS_SIZE];
    int64_t left_ms; /* it is present while this is positive */
};

/* Makes the replica present for `lifetime_ms` from now. Returns 1 if it was present already, and 0
 * if it is new or had expired, in which case others may have taken its homes. */
int records_replica_announce(struct records *records, const char *id, const char *url,
                             const char *traits, int64_t lifetime_ms, struct error *err);
/* Its homes stay, as orphans. */
int records_replica_delete(struct records *records, const char *id, struct error *err);
/* Appends struct replica_record by id, the expired too. */
int records_replica_list(struct records *records, struct buf *out, struct error *err);

/* Homes. A subject is a text that names a session or a rental, and its note is for whoever takes
 * it over. */

/* Returns 1 if the subject is now at home with `replica`: it was free, was there already, or was
 * with `from`, which may be "". Otherwise returns 0. The note stays. */
int records_home_claim(struct records *records, const char *subject, const char *replica,
                       const char *from, struct error *err);
/* Returns 0, and gives "", if nobody has it. Appends the note unless `note` is NULL. */
int records_home_find(struct records *records, const char *subject, char replica[RECORD_ID_SIZE],
                      struct buf *note, struct error *err);
/* These two return 0, and change nothing, if `replica` does not have it. */
int records_home_set_note(struct records *records, const char *subject, const char *replica,
                          const char *note, struct error *err);
int records_home_release(struct records *records, const char *subject, const char *replica,
                         struct error *err);
/* These two append to the array `subjects`: one replica's, and those of replicas not present. */
int records_home_list(struct records *records, const char *replica, json_t *subjects,
                      struct error *err);
int records_home_list_orphans(struct records *records, int64_t limit, json_t *subjects,
                              struct error *err);

/* Returns 1 to the one caller that finds the duty due, and makes it due again in `period_ms`. One
 * that was never claimed is due, and so is one that a longer period has put further off. */
int records_duty_claim(struct records *records, const char *name, int64_t period_ms,
                       struct error *err);
