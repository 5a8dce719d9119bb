/* The list of live rentals, and their locks. */
#include "rental/live.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/util.h"

#define CUT_INTERVAL_MS 10
/* The time that a call has to tell its client, before it loses the connection too. */
#define CUT_PATIENCE_MS 200

struct rental *rentals_find_live(struct rentals *rentals, const char *id)
{
    struct rental *rental = LIST_FIRST(&rentals->live);
    while (rental && strcmp(rental->id, id) != 0)
        rental = LIST_NEXT(rental, entry);
    return rental;
}

void rentals_list_running(struct rentals *rentals, struct buf *ids)
{
    SCOPED_LOCK(&rentals->mutex);
    for (struct rental *rental = LIST_FIRST(&rentals->live); rental;
         rental = LIST_NEXT(rental, entry))
        if (rental->running_terms)
            buf_append(ids, rental->id, sizeof rental->id);
}

int rental_not_found(const char *id, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "the sandbox %.64s was not found", id);
}

int rental_not_running(struct error *err)
{
    return error_set(err, ERROR_GONE, "the sandbox is not running");
}

int rental_refuse_lost(struct error *err)
{
    return error_set(err, ERROR_CONFLICT, "the sandbox lost its worker; connect to it first");
}

int rental_lock_id(struct rentals *rentals, const char *id, bool wait, struct rental **out,
                   struct error *err)
{
    if (strlen(id) >= RECORD_ID_SIZE)
        return rental_not_found(id, err);
    SCOPED_LOCK(&rentals->mutex);
    struct rental *rental = rentals_find_live(rentals, id);
    if (rental && rental->locked && !wait)
        return 0;
    if (!rental) {
        if (!(rental = calloc(1, sizeof *rental)))
            return error_no_memory(err);
        rental->rentals = rentals;
        snprintf(rental->id, sizeof rental->id, "%s", id);
        clock_cond_init(&rental->changed);
        LIST_INSERT_HEAD(&rentals->live, rental, entry);
    }
    rental->users++;
    while (rental->locked)
        clock_cond_wait(&rental->changed, &rentals->mutex, NO_DEADLINE);
    rental->locked = true;
    *out = rental;
    return 0;
}

void rental_unlock(struct rental **pointer)
{
    struct rental *rental = TAKE(*pointer);
    if (!rental)
        return;
    SCOPED_LOCK(&rental->rentals->mutex);
    json_decref(rental->running_terms);
    rental->running_terms = rental->sandbox ? json_incref(rental->record.terms) : NULL;
    if (!rental->sandbox)
        buf_free(&rental->samples);
    rental->locked = false;
    pthread_cond_broadcast(&rental->changed);
    if (--rental->users || rental->sandbox)
        return;
    LIST_REMOVE(rental, entry);
    rental_record_free(&rental->record);
    pthread_cond_destroy(&rental->changed);
    free(rental);
}

void rental_end_stays(struct rental *rental)
{
    SCOPED_LOCK(&rental->rentals->mutex);
    int64_t patience = clock_now_ms() + CUT_PATIENCE_MS;
    while (rental->stays) {
        /* Again and again, since a call may have been about to open a stream. */
        wire_cut_streams(held_channel(rental->sandbox));
        for (struct stay *stay = rental->stays; stay; stay = stay->next) {
            stay->cut = true;
            if (stay->client_fd >= 0 && clock_now_ms() >= patience)
                shutdown(stay->client_fd, SHUT_RDWR);
        }
        clock_cond_wait(&rental->changed, &rental->rentals->mutex,
                        clock_now_ms() + CUT_INTERVAL_MS);
    }
}

bool rental_is_lost(const struct rental *rental)
{
    return !rental->sandbox && rental->record.unsaved;
}

int rental_load(struct rental *rental, struct error *err)
{
    if (rental->sandbox && !backend_is_lost(rental->sandbox))
        return 0;
    if (rental_check_home(rental, err) < 0)
        return -1;
    rental_end_stays(rental);
    backend_close(&rental->sandbox);

    int found = records_rental_get(rental->rentals->records, rental->id, &rental->record, err);
    if (found < 0 || (found && rental->record.has_snapshot))
        return found < 0 ? -1 : 0;
    return rental_destroy(rental, err) < 0 ? -1 : rental_not_found(rental->id, err);
}

int rental_lock(struct rentals *rentals, const char *owner, const char *id, struct rental **out,
                struct error *err)
{
    if (rental_lock_id(rentals, id, true, out, err) < 0 || rental_load(*out, err) < 0)
        return -1;
    return owner && strcmp(owner, (*out)->record.owner) != 0 ? rental_not_found(id, err) : 0;
}
