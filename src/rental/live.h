/* A rental that has a worker or is being changed, for the files of this folder. Any other is only a
 * record.
 *
 * One mutex guards the list and is never held across a call to a sandbox or the records. A change
 * takes the rental's lock, which is a flag under that mutex. Only the lock's holder writes `record`
 * and `sandbox`, and others read them only under the mutex while nobody has the lock. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "base/periodic.h"
#include "rental/rental.h"
#include "replica/home.h"
#include "sandbox/held.h"

struct rental {
    struct rentals *rentals;
    char id[RECORD_ID_SIZE];
    struct rental_record record;
    struct sandbox *sandbox;
    bool pause_failed; /* at its deadline, which has been put off for that, and by nobody since */

    /* Under the mutex. */
    bool locked;
    size_t users;          /* who have the lock or wait for it */
    json_t *running_terms; /* while it has a worker, also when it is locked */
    struct stay *stays;
    struct buf samples;
    pthread_cond_t changed;
    LIST_ENTRY(rental) entry;
};

struct rentals {
    const struct settings *settings;
    struct records *records;
    struct sandboxes *sandboxes;
    struct replicas *replicas; /* or NULL */
    struct periodic timer, sampler;

    pthread_mutex_t mutex;
    LIST_HEAD(, rental) live;
    pthread_cond_t expiring_changed;
    int64_t next_deadline; /* that the timer knows of */
    size_t expiring;       /* threads that the timer has started */
};

/* live.c */

/* With the mutex held. */
struct rental *rentals_find_live(struct rentals *rentals, const char *id);

/* Takes the lock of an id, whether or not there is such a rental. Without `wait`, *out is NULL if
 * somebody has it. */
int rental_lock_id(struct rentals *rentals, const char *id, bool wait, struct rental **out,
                   struct error *err);
/* For the lock's holder: brings `record` up to date, and lets go of a worker that has been lost. */
int rental_load(struct rental *rental, struct error *err);
/* Both. `owner` may be NULL. The caller unlocks *out whatever the result. */
int rental_lock(struct rentals *rentals, const char *owner, const char *id, struct rental **out,
                struct error *err);
void rental_unlock(struct rental **rental);
#define cleanup_rental __attribute__((cleanup(rental_unlock)))

/* Has no worker, and had work that was not committed. */
bool rental_is_lost(const struct rental *rental);

/* Returns when it has no stays. */
void rental_end_stays(struct rental *rental);

/* Appends the ids of those that have a worker, each RECORD_ID_SIZE long. */
void rentals_list_running(struct rentals *rentals, struct buf *ids);

/* Each starts an error, and returns -1. */
int rental_not_found(const char *id, struct error *err);
int rental_not_running(struct error *err);
int rental_refuse_lost(struct error *err);

/* lifecycle.c. Those that take a rental are for the lock's holder. */

/* Starts a rental on `sandbox_id`, which it kills if that fails; or with NULL on a new sandbox. */
int rental_start(struct rentals *rentals, const struct rental_order *order, const char *sandbox_id,
                 const struct caller *caller, struct rental_record *out, struct error *err);
/* Gives it a worker, and at least `seconds` from when it has one: a wait for the pool must not use
 * up its time, and so kill it. */
int rental_resume(struct rental *rental, int64_t seconds, bool memory, const struct caller *caller,
                  struct error *err);
int rental_let_out(struct sandbox *sandbox, const json_t *terms, struct error *err);
int rental_set_deadline(struct rental *rental, int64_t end_at, struct error *err);
/* Commits and gives up the worker, if it has one, and leaves the record as it is. */
int rental_put_away(struct rental *rental, bool memory, struct error *err);
int rental_mark_paused(struct rental *rental, bool memory, struct error *err);
int rental_destroy(struct rental *rental, struct error *err);

/* seeds.c: as rental_start, from the order's seed. */
int rental_start_from_seed(struct rentals *rentals, const struct rental_order *order,
                           const struct caller *caller, struct rental_record *out,
                           struct error *err);

/* homes.c. All but the first are for the lock's holder. */
void rentals_become_tenant(struct rentals *rentals);
/* Fails unless it is certain that no other replica has taken it over. */
int rental_check_home(struct rental *rental, struct error *err);
/* Has another replica go on with it. */
int rental_hand_on(struct rental *rental, struct error *err);

/* timer.c */
void rentals_note_deadline(struct rentals *rentals, int64_t end_at);

/* usage.c */
void *rentals_sampler_main(void *argument);
