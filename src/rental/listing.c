/* Looking at rentals, which waits for none of them. */
#include <string.h>

#include "base/util.h"
#include "rental/live.h"

#define PAGE 128
#define SEARCH_MAX_RENTALS 4096

static bool has_worker(struct rentals *rentals, const char *id)
{
    SCOPED_LOCK(&rentals->mutex);
    const struct rental *rental = rentals_find_live(rentals, id);
    return rental && (rental->locked || (rental->sandbox && !backend_is_lost(rental->sandbox)));
}

/* Shows one that has lost its worker as paused. Returns 0 if it is gone with it. */
static int settle_view(struct rentals *rentals, struct rental_record *record, struct error *err)
{
    if (record->paused || !record->unsaved || has_worker(rentals, record->id))
        return 1;
    int elsewhere = home_is_elsewhere(rentals->replicas, rental_subject(record->id).text, err);
    if (elsewhere)
        return elsewhere;
    /* A first pause may have come between the record and the look at its worker. */
    char id[RECORD_ID_SIZE];
    memcpy(id, record->id, sizeof id);
    int found = records_rental_get(rentals->records, id, record, err);
    record->paused |= record->unsaved;
    return found <= 0 ? found : record->has_snapshot;
}

int rental_look(struct rentals *rentals, const char *owner, const char *id,
                struct rental_record *out, struct error *err)
{
    int found = records_rental_get(rentals->records, id, out, err);
    if (found > 0)
        found = strcmp(out->owner, owner) == 0 ? settle_view(rentals, out, err) : 0;
    if (found < 0)
        return -1;
    return found ? 0 : rental_not_found(id, err);
}

int rental_check_running(struct rentals *rentals, const char *id, struct error *err)
{
    cleanup_rental_record struct rental_record record = {0};
    int found = records_rental_get(rentals->records, id, &record, err);
    if (found > 0)
        found = settle_view(rentals, &record, err);
    if (found < 0)
        return -1;
    return found && !record.paused ? 0 : rental_not_running(err);
}

int rentals_list(struct rentals *rentals, const char *owner, bool ascending,
                 struct rental_cursor after,
                 bool (*visit)(void *context, const struct rental_record *rental), void *context,
                 struct error *err)
{
    for (bool more = true; more;) {
        cleanup_buf struct buf page = {0};
        int result =
            records_rental_list(rentals->records, owner, ascending, &after, PAGE, &page, err);
        size_t count = BUF_COUNT(&page, struct rental_record);
        more = result == 0;
        for (size_t i = 0; i < count; i++) {
            struct rental_record *record = &BUF_ITEMS(&page, struct rental_record)[i];
            if (more && (result = settle_view(rentals, record, err)) != 0)
                more = result > 0 && visit(context, record);
            after.started_at = record->started_at;
            memcpy(after.id, record->id, sizeof after.id);
            rental_record_free(record);
        }
        if (result < 0)
            return -1;
        more = more && count == PAGE;
    }
    return 0;
}

int rental_terms(struct rentals *rentals, const char *id, json_t **terms, struct error *err)
{
    pthread_mutex_lock(&rentals->mutex);
    const struct rental *rental = rentals_find_live(rentals, id);
    *terms = rental ? json_incref(rental->running_terms) : NULL;
    pthread_mutex_unlock(&rentals->mutex);
    if (*terms)
        return 0;

    cleanup_rental_record struct rental_record record = {0};
    int found = records_rental_get(rentals->records, id, &record, err);
    if (found <= 0)
        return found < 0 ? -1 : rental_not_found(id, err);
    *terms = TAKE(record.terms);
    return 0;
}

static json_t *find_here(struct rentals *rentals, bool (*match)(void *context, const json_t *terms),
                         void *context)
{
    SCOPED_LOCK(&rentals->mutex);
    for (struct rental *rental = LIST_FIRST(&rentals->live); rental;
         rental = LIST_NEXT(rental, entry))
        if (rental->running_terms && match(context, rental->running_terms))
            return json_incref(rental->running_terms);
    return NULL;
}

json_t *rentals_find(struct rentals *rentals, bool (*match)(void *context, const json_t *terms),
                     void *context)
{
    json_t *terms = find_here(rentals, match, context);
    cleanup_buf struct buf running = {0};
    struct error ignored;
    if (!terms && rentals->replicas)
        records_rental_list_running(rentals->records, SEARCH_MAX_RENTALS, &running, &ignored);
    for (size_t i = 0; i < BUF_COUNT(&running, struct rental_record); i++) {
        struct rental_record *record = &BUF_ITEMS(&running, struct rental_record)[i];
        if (!terms && match(context, record->terms))
            terms = json_incref(record->terms);
        rental_record_free(record);
    }
    return terms;
}
