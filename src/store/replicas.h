/* What replicas know of each other, under the rules of records.h: who is present, where each
 * subject is at home, and whose turn a periodic duty is. Times are on the database's clock, so the
 * replicas' own clocks need not agree. Nothing here is synced. */
#pragma once

#include "store/records.h"

#define REPLICA_URL_SIZE 512

struct replica_record {
    char id[RECORD_ID_SIZE]; /* random, and new for each process */
    char url[REPLICA_URL_SIZE];
    bool present; /* it has neither expired nor retired; if not, `url` may be "" */
};

/* Makes the replica present for `lifetime_ms` from now. Returns 1 if it was present already, and 0
 * if it is new or had expired, in which case others may have taken its homes. */
int records_replica_announce(struct records *records, const char *id, const char *url,
                             int64_t lifetime_ms, struct error *err);
/* Ends its presence, and releases all its homes. */
int records_replica_retire(struct records *records, const char *id, struct error *err);
/* Appends the struct replica_record of those present, by id. */
int records_replica_list(struct records *records, struct buf *out, struct error *err);
/* Forgets the replicas that expired at least `grace_ms` ago, and their homes. */
int records_replicas_sweep(struct records *records, int64_t grace_ms, struct error *err);

/* Homes. A subject is any text that names a session or a rental. */

/* Returns 1 if the subject is now at home with `replica`: it was free, was there already, or its
 * holder is not present. Otherwise returns 0. Either way *holder is who had it before the call,
 * with the id "" if nobody did. */
int records_home_claim(struct records *records, const char *subject, const char *replica,
                       struct replica_record *holder, struct error *err);
/* The same, but it also takes the subject from the replica `from`, present or not. */
int records_home_take_over(struct records *records, const char *subject, const char *replica,
                           const char *from, struct replica_record *holder, struct error *err);
/* Returns 0 if nobody has it. */
int records_home_find(struct records *records, const char *subject, struct replica_record *holder,
                      struct error *err);
/* Returns 0, and changes nothing, if `replica` does not have it. */
int records_home_release(struct records *records, const char *subject, const char *replica,
                         struct error *err);
/* Returns how many it had. */
int records_homes_release(struct records *records, const char *replica, struct error *err);

/* Returns 1 to the one caller that finds the duty due, and makes it due again in `period_ms`. One
 * that was never claimed is due, and so is one that a longer period has put further off. */
int records_duty_claim(struct records *records, const char *name, int64_t period_ms,
                       struct error *err);
