/* The manager of rentals, and the timer that ends each at its deadline. */
#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "base/util.h"
#include "rental/live.h"

/* A pause may take seconds, so each ending has a thread. */
#define EXPIRING_MAX 16
#define RETRY_MS 250
/* Deadlines are on the wall clock, which may be set. */
#define LONGEST_WAIT_MS 10000

void rentals_note_deadline(struct rentals *rentals, int64_t end_at)
{
    SCOPED_LOCK(&rentals->mutex);
    if (end_at < rentals->next_deadline) {
        rentals->next_deadline = end_at;
        periodic_wake(&rentals->timer);
    }
}

/* One that cannot be committed gets time to be mended, once. Then it loses its worker. */
static int pause_at_deadline(struct rental *rental, struct error *err)
{
    bool memory = json_is_true(json_object_get(rental->record.terms, "pause_memory"));
    if (rental_put_away(rental, memory, err) == 0)
        return rental_mark_paused(rental, memory, err);

    int64_t seconds = rental->rentals->settings->failed_commit_keep_seconds;
    log_warn("the sandbox %s cannot be paused at its deadline, and %s: %s", rental->id,
             rental->pause_failed ? "loses its work"
                                  : "runs on for SANDBOX_FAILED_COMMIT_KEEP_SECONDS",
             err->message);
    if (rental->pause_failed)
        backend_close(&rental->sandbox);
    if (!rental->sandbox)
        return 0;
    int result = rental_set_deadline(rental, clock_wall_ms() + seconds * 1000, err);
    rental->pause_failed = result == 0;
    return result;
}

static int expire(struct rental *rental, struct error *err)
{
    if (rental_load(rental, err) < 0)
        return err->kind == ERROR_NOT_FOUND ? 0 : -1;
    if (rental->record.paused || rental->record.end_at > clock_wall_ms())
        return 0;
    /* Its new home may have put the deadline off. */
    if (rental_check_home(rental, err) < 0)
        return -1;
    if (json_is_true(json_object_get(rental->record.terms, "auto_pause")))
        return pause_at_deadline(rental, err);
    int result = rental_destroy(rental, err);
    log_audit("sandbox.kill", rental->id, "deadline", result < 0 ? err : NULL);
    return result;
}

static void count_expiring(struct rentals *rentals, int change)
{
    SCOPED_LOCK(&rentals->mutex);
    rentals->expiring += (size_t)change;
    pthread_cond_broadcast(&rentals->expiring_changed);
}

static void *expire_main(void *argument)
{
    struct rental *rental = argument;
    struct rentals *rentals = rental->rentals;
    struct error err;
    int result = expire(rental, &err);
    if (result < 0)
        log_warn("cannot end the sandbox %s at its deadline: %s", rental->id, err.message);
    rental_unlock(&rental);
    if (result == 0)
        rentals_note_deadline(rentals, 0);
    count_expiring(rentals, -1);
    return NULL;
}

/* Returns when to look again. Those that are being ended stay first in line, which bounds them. */
static int64_t start_due(struct rentals *rentals)
{
    struct error err;
    cleanup_buf struct buf deadlines = {0};
    int64_t now = clock_wall_ms();
    if (records_rental_deadlines(rentals->records, EXPIRING_MAX, &deadlines, &err) < 0)
        return now + RETRY_MS;

    int64_t next = now + LONGEST_WAIT_MS;
    for (size_t i = 0; i < BUF_COUNT(&deadlines, struct rental_deadline); i++) {
        const struct rental_deadline *deadline = &BUF_ITEMS(&deadlines, struct rental_deadline)[i];
        if (deadline->end_at > now)
            return MIN(next, deadline->end_at);
        next = now + RETRY_MS;
        struct rental *rental = NULL;
        cleanup_home struct home *home = NULL;
        if (home_enter(rentals->replicas, rental_subject(deadline->id).text, &home, &err) <= 0 ||
            rental_lock_id(rentals, deadline->id, false, &rental, &err) < 0 || !rental)
            continue;
        count_expiring(rentals, 1);
        if (thread_start(NULL, expire_main, rental, &err) < 0) {
            rental_unlock(&rental);
            count_expiring(rentals, -1);
        }
    }
    return next;
}

/* Returns how long to wait; or 0, and forgets the deadline, if it is time to look. */
static int64_t time_left(struct rentals *rentals)
{
    SCOPED_LOCK(&rentals->mutex);
    int64_t left = rentals->next_deadline - clock_wall_ms();
    if (left > 0 && left <= LONGEST_WAIT_MS)
        return left;
    rentals->next_deadline = NO_DEADLINE;
    return 0;
}

static void *timer_main(void *argument)
{
    struct rentals *rentals = argument;
    for (int64_t left = 0; periodic_wait(&rentals->timer, left);)
        if (!(left = time_left(rentals)))
            rentals_note_deadline(rentals, start_due(rentals));
    return NULL;
}

static void stop_threads(struct rentals *rentals)
{
    periodic_stop(&rentals->timer);
    periodic_stop(&rentals->sampler);
    SCOPED_LOCK(&rentals->mutex);
    while (rentals->expiring)
        pthread_cond_wait(&rentals->expiring_changed, &rentals->mutex);
}

int rentals_open(const struct settings *settings, struct records *records,
                 struct sandboxes *sandboxes, struct replicas *replicas, struct rentals **out,
                 struct error *err)
{
    /* Among replicas they may well be running, and whoever adopts one finds out. */
    if (!replicas && records_rentals_delete_unstored(records, err) < 0)
        return -1;
    cleanup_free struct rentals *rentals = malloc(sizeof *rentals);
    if (!rentals)
        return error_no_memory(err);
    *rentals = (struct rentals){.settings = settings,
                                .records = records,
                                .sandboxes = sandboxes,
                                .replicas = replicas,
                                .mutex = PTHREAD_MUTEX_INITIALIZER,
                                .expiring_changed = PTHREAD_COND_INITIALIZER};
    rentals_become_tenant(rentals);
    if (periodic_start(&rentals->timer, timer_main, rentals, err) < 0 ||
        periodic_start(&rentals->sampler, rentals_sampler_main, rentals, err) < 0) {
        stop_threads(rentals);
        return -1;
    }
    *out = TAKE(rentals);
    return 0;
}

void rentals_shut_down(struct rentals *rentals)
{
    if (!rentals)
        return;
    stop_threads(rentals);
    cleanup_buf struct buf ids = {0};
    rentals_list_running(rentals, &ids);
    bool hand_on = ids.length && replicas_have_successor(rentals->replicas);
    for (size_t at = 0; at < ids.length; at += RECORD_ID_SIZE) {
        struct error err;
        cleanup_rental struct rental *rental = NULL;
        if (rental_lock(rentals, NULL, ids.data + at, &rental, &err) < 0)
            continue;
        if ((hand_on && rental->sandbox ? rental_hand_on(rental, &err)
                                        : rental_put_away(rental, true, &err)) < 0)
            log_warn("the sandbox %s loses its work: %s", rental->id, err.message);
        backend_close(&rental->sandbox);
    }
}

void rentals_close(struct rentals *rentals)
{
    rentals_shut_down(rentals);
    free(rentals);
}
