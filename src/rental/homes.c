/* Rentals as a tenant of replicas' homes. Their records hold all that a new home needs. */
#include <stdio.h>

#include "base/util.h"
#include "rental/live.h"
#include "sandbox/takeover.h"

#define PREFIX "rental/"

struct rental_subject rental_subject(const char *id)
{
    struct rental_subject subject;
    snprintf(subject.text, sizeof subject.text, PREFIX "%s", id);
    return subject;
}

static bool needs(void *context, const char *id, const json_t *note)
{
    (void)note;
    struct rentals *rentals = context;
    SCOPED_LOCK(&rentals->mutex);
    return rentals_find_live(rentals, id) != NULL;
}

static int adopt(void *context, const char *id, const json_t *note, struct error *err)
{
    (void)note;
    struct rentals *rentals = context;
    cleanup_rental struct rental *rental = NULL;
    if (rental_lock_id(rentals, id, true, &rental, err) < 0)
        return -1;
    int found = records_rental_get(rentals->records, id, &rental->record, err);
    if (found <= 0)
        return found;
    if (!rental->sandbox && sandbox_take_over(rentals->sandboxes, id, &rental->sandbox, err) < 0 &&
        err->kind != ERROR_LOST)
        return -1;
    /* It was being resumed, and has run nothing. */
    if (rental->sandbox && rental->record.paused) {
        if (records_rental_accept_loss(rentals->records, id, err) < 0)
            return -1;
        backend_close(&rental->sandbox);
    }
    if (rental->sandbox && rental_let_out(rental->sandbox, rental->record.terms, err) < 0)
        return -1;
    rentals_note_deadline(rentals, rental->record.end_at);
    return rental_load(rental, err) < 0 && err->kind != ERROR_NOT_FOUND ? -1 : 0;
}

/* Lets go of its worker, which goes on running. */
static void leave_worker(struct rental *rental)
{
    sandbox_disown(rental->rentals->sandboxes, rental->id);
    rental_end_stays(rental);
    backend_close(&rental->sandbox);
}

static void abandon(void *context, const char *id)
{
    struct rentals *rentals = context;
    cleanup_rental struct rental *rental = NULL;
    struct error ignored;
    /* Before the lock, whose holder may be waiting for the worker. */
    sandbox_disown(rentals->sandboxes, id);
    if (rental_lock_id(rentals, id, true, &rental, &ignored) == 0)
        leave_worker(rental);
}

int rental_check_home(struct rental *rental, struct error *err)
{
    int ours = home_confirm(rental->rentals->replicas, rental_subject(rental->id).text, err);
    if (ours)
        return ours < 0 ? -1 : 0;
    leave_worker(rental);
    return home_refuse_moved(err);
}

int rental_hand_on(struct rental *rental, struct error *err)
{
    /* The commit is for the case that the others are about to stop as well. */
    rental_end_stays(rental);
    int saved = held_save(rental->sandbox, true, err);
    if (saved < 0 && backend_is_lost(rental->sandbox))
        return -1;
    leave_worker(rental);
    struct error ignored; /* They get it when this replica has gone, then. */
    home_hand_on(rental->rentals->replicas, rental_subject(rental->id).text, &ignored);
    return 0;
}

void rentals_become_tenant(struct rentals *rentals)
{
    replicas_add_tenant(rentals->replicas, (struct tenant){PREFIX, needs, adopt, abandon, rentals});
}
