/* Stays, and the waking of a rental for one. */
#include "base/clock.h"
#include "base/util.h"
#include "rental/live.h"

/* The least time to live of a rental that traffic has woken. */
#define WOKEN_SECONDS 300

/* With the mutex held. */
static void join(struct rental *rental, int client_fd, struct stay *stay)
{
    *stay = (struct stay){.channel = held_channel(rental->sandbox),
                          .terms = json_incref(rental->record.terms),
                          .rental = rental,
                          .client_fd = client_fd,
                          .next = rental->stays};
    rental->stays = stay;
}

bool stay_try(struct rentals *rentals, const char *id, int client_fd, struct stay *stay)
{
    SCOPED_LOCK(&rentals->mutex);
    struct rental *rental = rentals_find_live(rentals, id);
    if (!rental || rental->locked || !rental->sandbox || backend_is_lost(rental->sandbox))
        return false;
    join(rental, client_fd, stay);
    return true;
}

static int wake(struct rental *rental, int client_fd, struct error *err)
{
    const struct rental_record *record = &rental->record;
    if (rental_is_lost(rental) ||
        (record->paused && !json_is_true(json_object_get(record->terms, "auto_resume"))))
        return rental_not_running(err);
    int64_t seconds = MIN(MAX(json_get_integer(record->terms, "seconds"), WOKEN_SECONDS),
                          rental->rentals->settings->e2b_timeout_max_seconds);
    struct caller caller = {.owner = record->owner,
                            .names_member =
                                json_is_true(json_object_get(record->terms, "names_member")),
                            .cancel_fd = client_fd};
    return rental_resume(rental, record->paused ? seconds : 0, true, &caller, err);
}

int stay_begin(struct rentals *rentals, const char *id, int client_fd, struct stay *stay,
               struct error *err)
{
    if (stay_try(rentals, id, client_fd, stay))
        return 0;
    cleanup_rental struct rental *rental = NULL;
    if (rental_lock(rentals, NULL, id, &rental, err) < 0)
        return err->kind == ERROR_NOT_FOUND ? rental_not_running(err) : -1;
    if (!rental->sandbox && wake(rental, client_fd, err) < 0)
        return -1;
    pthread_mutex_lock(&rentals->mutex);
    join(rental, client_fd, stay);
    pthread_mutex_unlock(&rentals->mutex);
    return 0;
}

int stay_end(struct stay *stay, int result, struct error *err)
{
    struct rental *rental = stay->rental;
    SCOPED_LOCK(&rental->rentals->mutex);
    struct stay **link = &rental->stays;
    while (*link != stay)
        link = &(*link)->next;
    *link = stay->next;
    json_decref((json_t *)stay->terms);
    pthread_cond_broadcast(&rental->changed);
    return result < 0 && (stay->cut || !wire_alive(stay->channel)) ? rental_not_running(err)
                                                                   : result;
}
