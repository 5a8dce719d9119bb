/* Starting, pausing, resuming and killing a rental. */
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/util.h"
#include "rental/live.h"
#include "sandbox/network.h"
#include "sandbox/takeover.h"

#define TOKEN_SIZE 41

static void copy_record(struct rental_record *to, const struct rental_record *from)
{
    rental_record_free(to);
    *to = *from;
    json_incref(to->terms);
}

json_t *rental_egress(const json_t *terms)
{
    const json_t *network = json_object_get(terms, "network");
    json_t *allow = json_object_get(network, "allowOut");
    if (json_is_false(json_object_get(terms, "internet")))
        return json_pack("{s:O*, s:[s], s:s}", "allow", allow, "deny", "*", "option", "allowOut");
    return json_pack("{s:O*, s:O*, s:s}", "allow", allow, "deny",
                     json_object_get(network, "denyOut"), "option", "allowOut");
}

int rental_let_out(struct sandbox *sandbox, const json_t *terms, struct error *err)
{
    cleanup_json json_t *egress = rental_egress(terms);
    return egress ? sandbox_let_out(sandbox, egress, err) : error_no_memory(err);
}

static int make_record(const struct rental_order *order, const char *id, const char *owner,
                       struct rental_record *record, struct error *err)
{
    char access[TOKEN_SIZE];
    char traffic[TOKEN_SIZE];
    if (random_hex(access, sizeof access, err) < 0 || random_hex(traffic, sizeof traffic, err) < 0)
        return -1;
    int64_t now = clock_wall_ms();
    *record = (struct rental_record){
        .terms = json_copy(order->terms), .started_at = now, .end_at = now + order->seconds * 1000};
    snprintf(record->id, sizeof record->id, "%s", id);
    snprintf(record->owner, sizeof record->owner, "%s", owner);
    json_t *own = json_pack("{s:s, s:s, s:s, s:I}", "id", id, "access_token", access,
                            "traffic_token", traffic, "seconds", (json_int_t)order->seconds);
    return json_object_update_new(record->terms, own) < 0 ? error_no_memory(err) : 0;
}

/* Returns 0 if a twin with the same request key came first. Takes the sandbox only if it returns 1.
 */
static int enrol(struct rentals *rentals, const struct rental_order *order, const char *owner,
                 struct sandbox **sandbox, struct rental_record *out, struct error *err)
{
    cleanup_home struct home *home = NULL;
    if (home_make(rentals->replicas, rental_subject(backend_id(*sandbox)).text, &home, err) < 0)
        return -1;
    cleanup_rental struct rental *rental = NULL;
    if (rental_lock_id(rentals, backend_id(*sandbox), true, &rental, err) < 0 ||
        make_record(order, rental->id, owner, &rental->record, err) < 0)
        return -1;
    int added = records_rental_insert(rentals->records, &rental->record, order->request_key, err);
    if (added <= 0)
        return added;
    rental->sandbox = TAKE(*sandbox);
    sandbox_entrust(rental->sandbox);
    rentals_note_deadline(rentals, rental->record.end_at);
    copy_record(out, &rental->record);
    return 1;
}

/* Returns 1 if the request has been served before. */
static int find_twin(struct rentals *rentals, const struct rental_order *order, const char *owner,
                     struct rental_record *out, struct error *err)
{
    int found = *order->request_key ? records_rental_get_by_key(rentals->records, owner,
                                                                order->request_key, out, err)
                                    : 0;
    if (found > 0 && !json_equal(json_object_get(out->terms, "request"),
                                 json_object_get(order->terms, "request")))
        return error_set(err, ERROR_CONFLICT,
                         "that Idempotency-Key has made a sandbox from another request");
    return found;
}

int rental_start(struct rentals *rentals, const struct rental_order *order, const char *sandbox_id,
                 const struct caller *caller, struct rental_record *out, struct error *err)
{
    struct sandbox *sandbox = NULL;
    int result = held_open(rentals->sandboxes, sandbox_id, true, caller, &sandbox, err) < 0 ||
                         rental_let_out(sandbox, order->terms, err) < 0
                     ? -1
                     : enrol(rentals, order, caller->owner, &sandbox, out, err);
    if (result > 0)
        return 0;

    struct error ignored;
    bool in_doubt = result < 0 && records_in_doubt(err);
    /* Were the record there after all, a repeat of the request would get a sandbox that is gone. */
    if (in_doubt && sandbox)
        in_doubt = records_rental_delete(rentals->records, backend_id(sandbox), &ignored) <= 0;
    if ((sandbox || sandbox_id) && !in_doubt)
        backend_kill(rentals->sandboxes, sandbox ? backend_id(sandbox) : sandbox_id, &ignored);
    backend_close(&sandbox);
    if (result == 0 && (result = find_twin(rentals, order, caller->owner, out, err)) == 0)
        return error_set(err, ERROR_BUSY, "a request with that Idempotency-Key crossed this one");
    return result < 0 ? -1 : 0;
}

int rental_create(struct rentals *rentals, const struct rental_order *order,
                  const struct caller *caller, struct rental_record *out, struct error *err)
{
    int served = find_twin(rentals, order, caller->owner, out, err);
    if (served)
        return served < 0 ? -1 : 0;
    return order->seed ? rental_start_from_seed(rentals, order, caller, out, err)
                       : rental_start(rentals, order, NULL, caller, out, err);
}

/* The copy in memory follows only a write that succeeded. */
static int write_record(struct rental *rental, const struct rental_record *changed,
                        struct error *err)
{
    if (records_rental_update(rental->rentals->records, changed, err) < 0)
        return -1;
    json_incref(changed->terms);
    rental_record_free(&rental->record);
    rental->record = *changed;
    return 0;
}

int rental_set_deadline(struct rental *rental, int64_t end_at, struct error *err)
{
    struct rental_record changed = rental->record;
    changed.paused = false;
    changed.end_at = end_at;
    if (write_record(rental, &changed, err) < 0)
        return -1;
    rental->pause_failed = false;
    rentals_note_deadline(rental->rentals, end_at);
    return 0;
}

static int lengthen(struct rental *rental, int64_t seconds, struct error *err)
{
    int64_t so_far = rental->record.paused ? 0 : rental->record.end_at;
    return rental_set_deadline(rental, MAX(clock_wall_ms() + seconds * 1000, so_far), err);
}

int rental_mark_paused(struct rental *rental, bool memory, struct error *err)
{
    cleanup_rental_record struct rental_record changed = rental->record;
    changed.paused = true;
    changed.end_at = MIN(changed.end_at, clock_wall_ms());
    /* One that a stopping service has committed has its variables in the snapshot regardless. */
    changed.terms = json_copy(rental->record.terms);
    if (json_object_set_new(changed.terms, "files_only", json_boolean(!memory)) < 0)
        return error_no_memory(err);
    return write_record(rental, &changed, err);
}

int rental_resume(struct rental *rental, int64_t seconds, bool memory, const struct caller *caller,
                  struct error *err)
{
    if (rental->record.paused && json_is_true(json_object_get(rental->record.terms, "files_only")))
        memory = false;
    if (held_open(rental->rentals->sandboxes, rental->id, memory, caller, &rental->sandbox, err) <
        0)
        return -1;
    sandbox_entrust(rental->sandbox);
    if (rental_let_out(rental->sandbox, rental->record.terms, err) == 0 &&
        lengthen(rental, seconds, err) == 0)
        return 0;
    backend_close(&rental->sandbox);
    return -1;
}

static int tell_of_loss(struct rental *rental, struct error *err)
{
    if (rental_mark_paused(rental, true, err) < 0 ||
        records_rental_accept_loss(rental->rentals->records, rental->id, err) < 0)
        return -1;
    return error_set(
        err, ERROR_CONFLICT,
        "the sandbox lost its worker, and all work since it was last paused, forked or "
        "snapshotted; connect again to go on from there");
}

int rental_connect(struct rentals *rentals, const char *id, int64_t seconds, bool memory,
                   const struct caller *caller, struct rental_record *out, json_t *notices,
                   struct error *err)
{
    cleanup_rental struct rental *rental = NULL;
    if (rental_lock(rentals, caller->owner, id, &rental, err) < 0)
        return -1;
    if (rental_is_lost(rental))
        return tell_of_loss(rental, err);

    bool was_paused = rental->record.paused;
    if ((rental->sandbox ? lengthen(rental, seconds, err)
                         : rental_resume(rental, seconds, memory || !was_paused, caller, err)) < 0)
        return -1;
    backend_take_notices(rental->sandbox, notices);
    copy_record(out, &rental->record);
    return was_paused;
}

static int lock_running(struct rentals *rentals, const char *owner, const char *id,
                        struct rental **rental, struct error *err)
{
    if (rental_lock(rentals, owner, id, rental, err) < 0)
        return -1;
    if (rental_is_lost(*rental))
        return rental_refuse_lost(err);
    if ((*rental)->record.paused)
        return error_set(err, ERROR_CONFLICT, "the sandbox %s is paused; connect to it first", id);
    return 0;
}

int rental_set_timeout(struct rentals *rentals, const char *owner, const char *id, int64_t seconds,
                       struct error *err)
{
    cleanup_rental struct rental *rental = NULL;
    if (lock_running(rentals, owner, id, &rental, err) < 0)
        return -1;
    return rental_set_deadline(rental, clock_wall_ms() + seconds * 1000, err);
}

int rental_put_away(struct rental *rental, bool memory, struct error *err)
{
    if (!rental->sandbox)
        return 0;
    rental_end_stays(rental);
    return held_pause(&rental->sandbox, memory, err);
}

int rental_pause(struct rentals *rentals, const char *owner, const char *id, bool memory,
                 struct error *err)
{
    cleanup_rental struct rental *rental = NULL;
    if (lock_running(rentals, owner, id, &rental, err) < 0)
        return -1;
    if (rental_put_away(rental, memory, err) == 0)
        return rental_mark_paused(rental, memory, err);
    /* The SDKs take these two for "paused already" and "gone". */
    if (err->kind == ERROR_CONFLICT || err->kind == ERROR_NOT_FOUND)
        err->kind = ERROR_INTERNAL;
    return error_wrap(err, backend_is_lost(rental->sandbox)
                               ? "the sandbox was lost"
                               : "the sandbox could not be paused, and goes on running");
}

int rental_amend(struct rentals *rentals, const char *owner, const char *id, json_t *changes,
                 struct error *err)
{
    cleanup_rental struct rental *rental = NULL;
    if (rental_lock(rentals, owner, id, &rental, err) < 0)
        return -1;
    cleanup_rental_record struct rental_record changed = rental->record;
    changed.terms = json_copy(rental->record.terms);
    if (json_object_update(changed.terms, changes) < 0)
        return error_no_memory(err);
    if (write_record(rental, &changed, err) < 0)
        return -1;
    return rental->sandbox ? rental_let_out(rental->sandbox, rental->record.terms, err) : 0;
}

int rental_destroy(struct rental *rental, struct error *err)
{
    struct rentals *rentals = rental->rentals;
    /* Only its own record gives the right: the id could be that of a session's sandbox. */
    int deleted = records_rental_delete(rentals->records, rental->id, err);
    if (deleted <= 0)
        return deleted;
    rental_end_stays(rental);
    int result = backend_kill(rentals->sandboxes, rental->id, err);
    backend_close(&rental->sandbox);
    return result;
}

int rental_kill(struct rentals *rentals, const char *owner, const char *id, struct error *err)
{
    cleanup_rental struct rental *rental = NULL;
    return rental_lock(rentals, owner, id, &rental, err) < 0 ? -1 : rental_destroy(rental, err);
}
