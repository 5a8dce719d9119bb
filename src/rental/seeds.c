/* Copies of a rental: forks, which start at once, and seeds, which are kept to start from. */
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "rental/live.h"

/* Makes its last commit its present state. */
static int capture(struct rental *rental, bool memory, struct error *err)
{
    if (rental_is_lost(rental))
        return rental_refuse_lost(err);
    if (!rental->sandbox && !memory)
        return error_set(err, ERROR_CONFLICT,
                         "a snapshot without memory needs a running sandbox; connect to it first");
    if (!rental->sandbox || held_save(rental->sandbox, memory, err) == 0)
        return 0;
    /* Whatever is missing, the sandbox is not. */
    if (err->kind == ERROR_NOT_FOUND)
        err->kind = ERROR_INTERNAL;
    return error_wrap(err, "capture the sandbox");
}

/* Appends as many ids as it could make, which are the caller's to start or kill. */
static int make_copies(struct rentals *rentals, const char *owner, const char *id, int64_t count,
                       json_t **terms, struct buf *ids, struct error *err)
{
    cleanup_rental struct rental *rental = NULL;
    if (rental_lock(rentals, owner, id, &rental, err) < 0 || capture(rental, true, err) < 0)
        return -1;
    *terms = json_incref(rental->record.terms);
    for (int64_t i = 0; i < count; i++) {
        char *copy = buf_reserve(ids, SANDBOX_ID_SIZE);
        if ((copy ? sandbox_fork(rentals->sandboxes, id, copy, err) : error_no_memory(err)) < 0)
            return -1;
        buf_grow(ids, SANDBOX_ID_SIZE);
    }
    return 0;
}

int rental_fork(struct rentals *rentals, const char *id, int64_t count, int64_t seconds,
                const struct caller *caller, fork_reporter *report, void *context,
                struct error *err)
{
    cleanup_json json_t *terms = NULL;
    cleanup_buf struct buf ids = {0};
    if (make_copies(rentals, caller->owner, id, count, &terms, &ids, err) < 0 && !terms)
        return -1;

    const struct rental_order order = {.terms = terms, .request_key = "", .seconds = seconds};
    struct error why;
    struct error ignored;
    bool failed = false;
    for (size_t i = 0; i < (size_t)count; i++) {
        cleanup_rental_record struct rental_record fork = {0};
        if (i >= ids.length / SANDBOX_ID_SIZE) {
            report(context, NULL, err);
            continue;
        }
        /* Those behind a refusal would each wait as long, for the same answer. */
        const char *copy = ids.data + i * SANDBOX_ID_SIZE;
        if (failed)
            backend_kill(rentals->sandboxes, copy, &ignored);
        else
            failed = rental_start(rentals, &order, copy, caller, &fork, &why) < 0;
        report(context, failed ? NULL : &fork, &why);
    }
    return 0;
}

int rental_make_seed(struct rentals *rentals, const char *owner, const char *id, const char *name,
                     bool memory, struct error *err)
{
    cleanup_rental struct rental *rental = NULL;
    char copy[SANDBOX_ID_SIZE];
    if (rental_lock(rentals, owner, id, &rental, err) < 0 || capture(rental, memory, err) < 0 ||
        sandbox_fork(rentals->sandboxes, id, copy, err) < 0)
        return -1;

    cleanup_json json_t *replaced = NULL;
    cleanup_json json_t *seed = json_pack("{s:s, s:s, s:O}", "name", name, "sandbox_id", copy,
                                          "env", json_object_get(rental->record.terms, "env"));
    int result = records_seed_put(rentals->records, owner, seed, id, &replaced, err);
    struct error ignored; /* The reaper takes what this leaves. */
    if (result < 0 ? !records_in_doubt(err) : replaced != NULL)
        backend_kill(rentals->sandboxes, result < 0 ? copy : json_get_text(replaced, "sandbox_id"),
                     &ignored);
    return result < 0 ? -1 : 0;
}

/* Returns 0 if the seed's sandbox has gone since the seed was read. */
static int copy_seed(struct rentals *rentals, json_t *seed, json_t *terms, char id[SANDBOX_ID_SIZE],
                     struct error *err)
{
    json_t *env = json_object_get(seed, "env");
    if (json_object_update(env, json_object_get(terms, "env")) < 0 ||
        json_object_set(terms, "env", env) < 0)
        return error_no_memory(err);
    if (json_dumpb(env, NULL, 0, JSON_COMPACT) > RENTAL_ENV_MAX_BYTES)
        return error_set(err, ERROR_INVALID,
                         "\"envVars\" and those of the snapshot are larger than %zu bytes together",
                         RENTAL_ENV_MAX_BYTES);
    if (sandbox_fork(rentals->sandboxes, json_get_text(seed, "sandbox_id"), id, err) >= 0)
        return 1;
    return err->kind == ERROR_NOT_FOUND ? 0 : -1;
}

int rental_start_from_seed(struct rentals *rentals, const struct rental_order *order,
                           const struct caller *caller, struct rental_record *out,
                           struct error *err)
{
    /* Again for as long as the seed is being replaced under us. */
    for (char tried[SANDBOX_ID_SIZE] = "";;) {
        cleanup_json json_t *seed = NULL;
        if (records_seed_get(rentals->records, caller->owner, order->seed, &seed, err) < 0)
            return -1;
        if (!seed || strcmp(json_get_text(seed, "sandbox_id"), tried) == 0)
            return error_set(err, ERROR_NOT_FOUND, "there is no snapshot %s", order->seed);
        snprintf(tried, sizeof tried, "%s", json_get_text(seed, "sandbox_id"));

        char id[SANDBOX_ID_SIZE];
        cleanup_json json_t *terms = json_copy(order->terms);
        struct rental_order merged = *order;
        merged.terms = terms;
        int copied = copy_seed(rentals, seed, terms, id, err);
        if (copied)
            return copied < 0 ? -1 : rental_start(rentals, &merged, id, caller, out, err);
    }
}

int rentals_delete_seed(struct rentals *rentals, const char *owner, const char *name,
                        struct error *err)
{
    cleanup_json json_t *seed = NULL;
    if (records_seed_delete(rentals->records, owner, name, &seed, err) < 0)
        return -1;
    if (!seed)
        return error_set(err, ERROR_NOT_FOUND, "there is no snapshot %.200s", name);
    return backend_kill(rentals->sandboxes, json_get_text(seed, "sandbox_id"), err);
}
