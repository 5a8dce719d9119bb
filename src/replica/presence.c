/* Presence: joining the others, the heartbeat, and judging who is alive. */
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/random.h"
#include "base/util.h"
#include "replica/state.h"

#define RETRY_MS 250
#define FORGET_AFTER_LIFETIMES 10

static json_t *traits_of(const struct replica_record *record)
{
    return json_loads(record->traits, 0, NULL);
}

static int refresh_peers(struct replicas *replicas, struct error *err)
{
    cleanup_buf struct buf rows = {0};
    cleanup_buf struct buf peers = {0};
    if (records_replica_list(replicas->records, &rows, err) < 0)
        return -1;
    for (size_t i = 0; i < BUF_COUNT(&rows, struct replica_record); i++) {
        const struct replica_record *row = &BUF_ITEMS(&rows, struct replica_record)[i];
        cleanup_json json_t *traits = traits_of(row);
        struct peer peer = {.expires_ms = clock_now_ms() + row->left_ms,
                            .draining = json_is_true(json_object_get(traits, "draining"))};
        memcpy(peer.id, row->id, sizeof peer.id);
        memcpy(peer.url, row->url, sizeof peer.url);
        snprintf(peer.fingerprint, sizeof peer.fingerprint, "%s",
                 json_get_text(traits, "fingerprint"));
        if (strcmp(peer.id, replicas->id) != 0)
            buf_append(&peers, &peer, sizeof peer);
    }
    if (buf_check(&peers, err) < 0)
        return -1;
    SCOPED_LOCK(&replicas->mutex);
    buf_free(&replicas->peers);
    replicas->peers = peers;
    peers = (struct buf){0};
    return 0;
}

bool presence_is_fresh(const struct replicas *replicas)
{
    return clock_now_ms() < replicas->beat_ms + replicas->lifetime_ms;
}

/* With the mutex held. */
static bool has_missed_beats(const struct replicas *replicas)
{
    return replicas->unreachable || clock_now_ms() > replicas->beat_ms + replicas->lifetime_ms / 2;
}

/* With the mutex held. When the records have been away, everybody's presence has lapsed. So only
 * one whose own heartbeats have been arriving for a while may take another's silence for death. */
static bool may_judge(const struct replicas *replicas)
{
    return !has_missed_beats(replicas) &&
           clock_now_ms() >= replicas->steady_since_ms + replicas->lifetime_ms / 2;
}

static int announce(struct replicas *replicas, struct error *err)
{
    cleanup_buf struct buf traits = {0};
    pthread_mutex_lock(&replicas->mutex);
    json_object_set_new(replicas->traits, "draining", json_boolean(replicas->draining));
    json_append(&traits, replicas->traits);
    pthread_mutex_unlock(&replicas->mutex);
    int64_t sent = clock_now_ms();
    int result =
        buf_check(&traits, err) < 0
            ? -1
            : records_replica_announce(replicas->records, replicas->id, buf_text(&replicas->url),
                                       traits.data, replicas->lifetime_ms, err);

    SCOPED_LOCK(&replicas->mutex);
    if (has_missed_beats(replicas))
        replicas->steady_since_ms = clock_now_ms();
    for (struct home *home = LIST_FIRST(&replicas->homes); home && !presence_is_fresh(replicas);
         home = LIST_NEXT(home, entry))
        home->doubted = true;
    replicas->unreachable = result < 0;
    if (result >= 0)
        replicas->beat_ms = sent;
    return result;
}

static void *heart_main(void *argument)
{
    struct replicas *replicas = argument;
    bool failing = false;
    int64_t beat_ms = replicas->lifetime_ms / BEATS_PER_LIFETIME;
    while (periodic_wait(&replicas->heart, failing ? RETRY_MS : beat_ms)) {
        struct error err;
        bool was_failing = failing;
        failing = announce(replicas, &err) < 0 || refresh_peers(replicas, &err) < 0;
        if (failing && !was_failing)
            log_warn("this replica cannot announce itself: %s", err.message);
        else if (was_failing && !failing)
            log_info("this replica reaches the records again");
    }
    return NULL;
}

/* Returns whether it is known at all. */
static bool look_up(struct replicas *replicas, const char *id, struct peer *out)
{
    SCOPED_LOCK(&replicas->mutex);
    for (size_t i = 0; i < BUF_COUNT(&replicas->peers, struct peer); i++) {
        *out = BUF_ITEMS(&replicas->peers, struct peer)[i];
        if (strcmp(out->id, id) == 0)
            return true;
    }
    return false;
}

int presence_find(struct replicas *replicas, const char *id, struct peer *out, struct error *err)
{
    if (look_up(replicas, id, out) && out->expires_ms > clock_now_ms())
        return 1;
    int64_t asked = clock_now_ms();
    if (refresh_peers(replicas, err) < 0)
        return -1;
    if (!look_up(replicas, id, out))
        return 0;
    SCOPED_LOCK(&replicas->mutex);
    return out->expires_ms > asked || !may_judge(replicas);
}

bool presence_find_successor(struct replicas *replicas, const char *except, struct peer *out)
{
    SCOPED_LOCK(&replicas->mutex);
    for (size_t i = 0; i < BUF_COUNT(&replicas->peers, struct peer); i++) {
        *out = BUF_ITEMS(&replicas->peers, struct peer)[i];
        if (!out->draining && out->expires_ms > clock_now_ms() && strcmp(out->id, except) != 0)
            return true;
    }
    return false;
}

bool replicas_have_successor(struct replicas *replicas)
{
    struct peer peer;
    struct error ignored;
    return replicas && refresh_peers(replicas, &ignored) == 0 &&
           presence_find_successor(replicas, "", &peer);
}

void presence_forget_the_dead(struct replicas *replicas)
{
    char id[RECORD_ID_SIZE] = "";
    pthread_mutex_lock(&replicas->mutex);
    for (size_t i = 0; may_judge(replicas) && i < BUF_COUNT(&replicas->peers, struct peer); i++) {
        const struct peer *peer = &BUF_ITEMS(&replicas->peers, struct peer)[i];
        if (peer->expires_ms + FORGET_AFTER_LIFETIMES * replicas->lifetime_ms < clock_now_ms())
            memcpy(id, peer->id, sizeof id);
    }
    pthread_mutex_unlock(&replicas->mutex);
    struct error ignored;
    if (*id)
        records_replica_delete(replicas->records, id, &ignored);
}

/* Returns 1 if a replica that we cannot run beside may yet turn out to have died. `seen` has the
 * time that each such had left before, and one that has gained some since is alive. */
static int check_company(struct replicas *replicas, json_t *seen, struct error *err)
{
    cleanup_buf struct buf rows = {0};
    if (announce(replicas, err) < 0 || records_replica_list(replicas->records, &rows, err) < 0)
        return -1;
    int undecided = 0;
    for (size_t i = 0; i < BUF_COUNT(&rows, struct replica_record); i++) {
        const struct replica_record *row = &BUF_ITEMS(&rows, struct replica_record)[i];
        cleanup_json json_t *traits = traits_of(row);
        if (strcmp(row->id, replicas->id) == 0)
            continue;
        if (traits_show_ended(replicas->traits, traits, row->url)) {
            if (records_replica_delete(replicas->records, row->id, err) < 0)
                return -1;
            continue;
        }
        if (row->left_ms <= 0 ||
            traits_check(replicas->traits, buf_text(&replicas->url), traits, row->url, err) == 0)
            continue;
        if (json_object_get(seen, row->id) && row->left_ms > json_get_integer(seen, row->id))
            return error_wrap(err, "another replica (%s) uses this database",
                              *row->url ? row->url : "with no address");
        json_object_set_new(seen, row->id, json_integer(row->left_ms));
        undecided = 1;
    }
    return undecided;
}

static int join(struct replicas *replicas, struct error *err)
{
    cleanup_json json_t *seen = json_object();
    int undecided;
    while ((undecided = check_company(replicas, seen, err)) > 0)
        clock_poll(NULL, 0, clock_now_ms() + RETRY_MS);
    if (undecided < 0 || refresh_peers(replicas, err) < 0)
        return -1;
    return periodic_start(&replicas->heart, heart_main, replicas, err);
}

int replicas_open(const struct replica_config *config, struct replicas **out, struct error *err)
{
    if (!records_are_shared(config->records))
        return 0;
    struct replicas *replicas = malloc(sizeof *replicas);
    if (!replicas)
        return error_no_memory(err);
    *replicas = (struct replicas){.records = config->records,
                                  .lifetime_ms = config->settings->replica_ttl_seconds * 1000,
                                  .mutex = PTHREAD_MUTEX_INITIALIZER,
                                  .unreachable = true};
    clock_cond_init(&replicas->homes_changed);
    buf_puts(&replicas->admin_key, config->admin_key);
    buf_puts(&replicas->local_key, config->local_key);
    if (buf_check(&replicas->admin_key, err) < 0 || buf_check(&replicas->local_key, err) < 0 ||
        random_hex(replicas->id, sizeof replicas->id, err) < 0 ||
        traits_make(config, &replicas->url, &replicas->traits, err) < 0 ||
        join(replicas, err) < 0) {
        replicas_close(replicas);
        return -1;
    }
    *out = replicas;
    return 0;
}

int replicas_check_ready(struct replicas *replicas, struct error *err)
{
    if (!replicas)
        return 0;
    SCOPED_LOCK(&replicas->mutex);
    if (replicas->draining)
        return error_set(err, ERROR_UNAVAILABLE, "the service is shutting down");
    if (replicas->unreachable || !presence_is_fresh(replicas))
        return error_set(err, ERROR_UNAVAILABLE,
                         "the records cannot be reached (SANDBOX_DATABASE_URL)");
    return 0;
}

int replicas_claim_duty(struct replicas *replicas, const char *name, int64_t period_ms,
                        struct error *err)
{
    return replicas ? records_duty_claim(replicas->records, name, period_ms, err) : 1;
}

void replicas_drain(struct replicas *replicas)
{
    if (!replicas)
        return;
    SCOPED_LOCK(&replicas->mutex);
    replicas->draining = true;
    periodic_wake(&replicas->heart); /* to tell the others at once */
    periodic_wake(&replicas->keeper);
}

void replicas_close(struct replicas *replicas)
{
    if (!replicas)
        return;
    periodic_stop(&replicas->heart);
    struct error ignored; /* It expires then. */
    records_replica_delete(replicas->records, replicas->id, &ignored);
    for (struct home *home = LIST_FIRST(&replicas->homes), *next; home; home = next) {
        next = LIST_NEXT(home, entry);
        home_free(home);
    }
    buf_free(&replicas->url);
    buf_free(&replicas->admin_key);
    buf_free(&replicas->local_key);
    buf_free(&replicas->peers);
    json_decref(replicas->traits);
    free(replicas);
}
