/* Rentals: sandboxes that are held for a time to live, as E2B's are. stay.h has their terms.
 *
 *     running   holds a lease until its deadline, and is then killed or paused. One that a stopping
 *               service has committed still counts as running, and wakes at its next use.
 *     paused    committed, and parked or stored, until it is resumed or killed
 *
 * If the worker of a running one is lost, it is gone, unless it has an earlier commit. Then it
 * counts as paused, and the first attempt to resume it is refused, so that nothing rolls back
 * unseen.
 *
 * Any thread may call. A rental that is not the caller's is ERROR_NOT_FOUND, as one that is gone.
 * The caller frees every struct rental_record that it is given. */
#pragma once

#include "rental/stay.h"
#include "store/rentals.h"

#define RENTAL_FORKS_MAX 100
#define RENTAL_ENV_MAX_BYTES (256 * KIB) /* as JSON */

struct replicas;

/* Borrows all. With `replicas`, a call that names a rental must hold that one's home. */
int rentals_open(const struct settings *settings, struct records *records,
                 struct sandboxes *sandboxes, struct replicas *replicas, struct rentals **out,
                 struct error *err);
/* Ends every stay, and commits every running rental, which goes on at another replica if there is
 * one. Accepts NULL, as does rentals_close. */
void rentals_shut_down(struct rentals *rentals);
/* Shuts down if that has not been done. No call may be in progress. */
void rentals_close(struct rentals *rentals);

struct rental_order {
    json_t *terms;           /* but for the id and the tokens */
    const char *seed;        /* the name of one to start from, or NULL */
    const char *request_key; /* a repeat with this key gets the same rental; or "" */
    int64_t seconds;
};

int rental_create(struct rentals *rentals, const struct rental_order *order,
                  const struct caller *caller, struct rental_record *out, struct error *err);

/* Makes it run for at least `seconds` more. Returns 1 if it was paused; `notices` then get what the
 * resume could not bring back. Without `memory`, a paused one starts from its files alone. */
int rental_connect(struct rentals *rentals, const char *id, int64_t seconds, bool memory,
                   const struct caller *caller, struct rental_record *out, json_t *notices,
                   struct error *err);

/* These two are ERROR_CONFLICT if it is paused. A pause that fails leaves it running. */
int rental_set_timeout(struct rentals *rentals, const char *owner, const char *id, int64_t seconds,
                       struct error *err);
int rental_pause(struct rentals *rentals, const char *owner, const char *id, bool memory,
                 struct error *err);

/* What those terms say of egress, in the form of egress/policy.h. The caller owns it. */
json_t *rental_egress(const json_t *terms);

/* Replaces those of its terms that `changes` names, and ends connections that they refuse. */
int rental_amend(struct rentals *rentals, const char *owner, const char *id, json_t *changes,
                 struct error *err);

int rental_kill(struct rentals *rentals, const char *owner, const char *id, struct error *err);

/* Captures it once, and starts `count` rentals from that. Each is handed to `report`, or else NULL
 * and the reason. */
typedef void fork_reporter(void *context, const struct rental_record *fork,
                           const struct error *failure);
int rental_fork(struct rentals *rentals, const char *id, int64_t count, int64_t seconds,
                const struct caller *caller, fork_reporter *report, void *context,
                struct error *err);

/* Captures it as a seed, in place of any of that name. */
int rental_make_seed(struct rentals *rentals, const char *owner, const char *id, const char *name,
                     bool memory, struct error *err);
int rentals_delete_seed(struct rentals *rentals, const char *owner, const char *name,
                        struct error *err);

int rental_look(struct rentals *rentals, const char *owner, const char *id,
                struct rental_record *out, struct error *err);

/* Shows `visit` the owner's rentals that follow `after`, until it returns false. */
int rentals_list(struct rentals *rentals, const char *owner, bool ascending,
                 struct rental_cursor after,
                 bool (*visit)(void *context, const struct rental_record *rental), void *context,
                 struct error *err);

#define USAGE_INTERVAL_MS 5000
#define USAGE_SAMPLES_MAX 720

struct usage_sample {
    int64_t at;
    int64_t cpu_ms;         /* since the worker started */
    int64_t busy_millicpus; /* since the sample before */
    int64_t memory_bytes, disk_bytes;
};

/* Appends the latest struct usage_sample since it was last started or resumed, oldest first. */
int rental_usage(struct rentals *rentals, const char *owner, const char *id, struct buf *out,
                 struct error *err);
