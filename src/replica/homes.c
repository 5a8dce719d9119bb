/* Claiming, adopting, losing and releasing a home. */
#include <string.h>

#include "base/clock.h"
#include "base/util.h"
#include "replica/state.h"

#define CHANGE_PATIENCE_MS 30000
#define CLAIM_TRIES 8
/* The holder of a home that has been handed on. No replica has this id, so all take it for dead. */
#define NOBODY "-"

void replicas_add_tenant(struct replicas *replicas, struct tenant tenant)
{
    if (replicas && replicas->tenant_count < TENANTS_MAX)
        replicas->tenants[replicas->tenant_count++] = tenant;
}

/* NULL for a subject that lasts no longer than its calls. */
static const struct tenant *tenant_of(const struct home *home, const char **name)
{
    for (size_t i = 0; i < home->replicas->tenant_count; i++) {
        const struct tenant *tenant = &home->replicas->tenants[i];
        if (strncmp(home->subject, tenant->prefix, strlen(tenant->prefix)) == 0) {
            *name = home->subject + strlen(tenant->prefix);
            return tenant;
        }
    }
    return NULL;
}

/* With the mutex held. */
static struct home *homes_find(struct replicas *replicas, const char *subject)
{
    struct home *home = LIST_FIRST(&replicas->homes);
    while (home && strcmp(home->subject, subject) != 0)
        home = LIST_NEXT(home, entry);
    return home;
}

void home_free(struct home *home)
{
    LIST_REMOVE(home, entry);
    json_decref(home->note);
    free(home->subject);
    free(home);
}

static struct home *hold(struct replicas *replicas, const char *subject)
{
    SCOPED_LOCK(&replicas->mutex);
    struct home *home = homes_find(replicas, subject);
    if (!home) {
        cleanup_free char *copy = strdup(subject);
        if (!copy || !(home = malloc(sizeof *home)))
            return NULL;
        *home = (struct home){.replicas = replicas, .subject = TAKE(copy)};
        LIST_INSERT_HEAD(&replicas->homes, home, entry);
    }
    home->holders++;
    return home;
}

void home_leave(struct home **pointer)
{
    struct home *home = TAKE(*pointer);
    if (!home)
        return;
    SCOPED_LOCK(&home->replicas->mutex);
    home->used_ms = clock_now_ms();
    if (!--home->holders && !home->claimed)
        home_free(home);
}

/* With the mutex held. */
static bool is_beyond_doubt(const struct home *home)
{
    return home && home->settled && !home->doubted && !home->lost &&
           presence_is_fresh(home->replicas);
}

/* Returns 1 if the caller is to change it, and 0 if it is ours beyond doubt. */
static int begin_change(struct home *home, struct error *err)
{
    struct replicas *replicas = home->replicas;
    int64_t deadline = clock_now_ms() + CHANGE_PATIENCE_MS;
    SCOPED_LOCK(&replicas->mutex);
    while (home->changing)
        if (!clock_cond_wait(&replicas->homes_changed, &replicas->mutex, deadline))
            return home_refuse_moved(err);
    if (is_beyond_doubt(home))
        return 0;
    home->changing = true;
    home->doubted = false;
    return 1;
}

static void end_change(struct home *home, bool decided)
{
    SCOPED_LOCK(&home->replicas->mutex);
    home->changing = false;
    home->doubted |= !decided;
    pthread_cond_broadcast(&home->replicas->homes_changed);
}

/* Takes the reference. */
static void set_state(struct home *home, bool claimed, bool settled, json_t *note)
{
    SCOPED_LOCK(&home->replicas->mutex);
    home->claimed = claimed;
    home->settled = settled;
    home->lost = false;
    json_decref(home->note);
    home->note = note;
}

static bool read_flag(struct replicas *replicas, const bool *flag)
{
    SCOPED_LOCK(&replicas->mutex);
    return *flag;
}

static void abandon(struct home *home)
{
    const char *name;
    const struct tenant *tenant = tenant_of(home, &name);
    if (tenant)
        tenant->abandon(tenant->context, name);
    set_state(home, false, false, NULL);
}

static int adopt(struct home *home, const struct buf *text, struct error *err)
{
    const char *name;
    const struct tenant *tenant = tenant_of(home, &name);
    cleanup_json json_t *note = json_loads(buf_text(text), 0, NULL);
    set_state(home, true, false, json_incref(note));
    if (tenant && tenant->adopt(tenant->context, name, note, err) < 0) {
        err->kind = ERROR_UNAVAILABLE;
        return error_wrap(err, "take over from a replica that is gone");
    }
    SCOPED_LOCK(&home->replicas->mutex);
    home->settled = true;
    return 1;
}

#define AGAIN 2 /* another replica came between */

/* For one that the records give to `holder`, which is another's id or "". */
static int contend(struct home *home, const char *holder, const char *dead, struct peer *elsewhere,
                   struct error *err)
{
    struct replicas *replicas = home->replicas;
    int alive =
        *holder && strcmp(holder, dead) != 0 ? presence_find(replicas, holder, elsewhere, err) : 0;
    if (alive)
        return alive < 0 ? -1 : 0;
    if (read_flag(replicas, &replicas->draining) && !read_flag(replicas, &home->made_here) &&
        presence_find_successor(replicas, dead, elsewhere))
        return 0;
    int claimed = records_home_claim(replicas->records, home->subject, replicas->id, holder, err);
    if (claimed < 0)
        return -1;
    if (claimed && !*holder)
        set_state(home, true, true, NULL);
    /* What was taken from another is adopted in the next round, with the note as it is now. */
    return claimed && !*holder ? 1 : AGAIN;
}

static int settle_once(struct home *home, const char *dead, struct peer *elsewhere,
                       struct error *err)
{
    struct replicas *replicas = home->replicas;
    char holder[RECORD_ID_SIZE] = "";
    cleanup_buf struct buf note = {0};
    if (records_home_find(replicas->records, home->subject, holder, &note, err) < 0)
        return -1;
    bool ours = strcmp(holder, replicas->id) == 0;
    if (home->claimed && (!ours || read_flag(replicas, &home->lost)))
        abandon(home);
    if (!ours)
        return contend(home, holder, dead, elsewhere, err);
    return home->settled ? 1 : adopt(home, &note, err);
}

/* For the one who changes it. Returns as home_enter. */
static int settle(struct home *home, const char *dead, struct peer *elsewhere, struct error *err)
{
    int result = AGAIN;
    for (int tries = 0; result == AGAIN && tries < CLAIM_TRIES; tries++)
        result = settle_once(home, dead, elsewhere, err);
    return result == AGAIN ? home_refuse_moved(err) : result;
}

int home_locate(struct replicas *replicas, const char *subject, const char *dead, struct home **out,
                struct peer *elsewhere, struct error *err)
{
    cleanup_home struct home *home = hold(replicas, subject);
    int result = home ? begin_change(home, err) : error_no_memory(err);
    if (result < 0)
        return -1;
    if (result > 0) {
        result = settle(home, dead, elsewhere, err);
        /* What runs here goes on while the records are away. Whoever else reaches them and takes
         * it over fences us at the worker. */
        bool goes_on = result < 0 && home->settled && !read_flag(replicas, &home->lost);
        end_change(home, result >= 0);
        if (result <= 0 && !goes_on)
            return result;
    }
    *out = TAKE(home);
    return 1;
}

int home_enter(struct replicas *replicas, const char *subject, struct home **out, struct error *err)
{
    struct peer elsewhere;
    return replicas ? home_locate(replicas, subject, "", out, &elsewhere, err) : 1;
}

int home_make(struct replicas *replicas, const char *subject, struct home **out, struct error *err)
{
    if (!replicas)
        return 0;
    cleanup_home struct home *home = hold(replicas, subject);
    if (!home)
        return error_no_memory(err);
    pthread_mutex_lock(&replicas->mutex);
    home->made_here = true;
    pthread_mutex_unlock(&replicas->mutex);
    int here = home_enter(replicas, subject, out, err);
    return here > 0 ? 0 : here < 0 ? -1 : home_refuse_moved(err);
}

void home_release_if_idle(struct replicas *replicas, const char *subject, int64_t used_ms)
{
    pthread_mutex_lock(&replicas->mutex);
    struct home *found = homes_find(replicas, subject);
    cleanup_home struct home *home =
        found && found->settled && !found->holders && found->used_ms <= used_ms ? found : NULL;
    cleanup_json json_t *note = home ? json_incref(home->note) : NULL;
    if (home) {
        home->holders++;
        home->changing = true;
    }
    pthread_mutex_unlock(&replicas->mutex);
    if (!home)
        return;

    const char *name;
    const struct tenant *tenant = tenant_of(home, &name);
    struct error ignored; /* The keeper finds a home that is ours in the records alone. */
    if (!tenant || !tenant->needs(tenant->context, name, note)) {
        records_home_release(replicas->records, subject, replicas->id, &ignored);
        set_state(home, false, false, NULL);
    }
    end_change(home, true);
}

static void mark_lost(struct replicas *replicas, const char *subject)
{
    SCOPED_LOCK(&replicas->mutex);
    struct home *home = homes_find(replicas, subject);
    if (home && home->claimed)
        home->lost = true;
}

int home_confirm(struct replicas *replicas, const char *subject, struct error *err)
{
    char holder[RECORD_ID_SIZE] = "";
    if (!replicas)
        return 1;
    if (records_home_find(replicas->records, subject, holder, NULL, err) < 0)
        return -1;
    if (strcmp(holder, replicas->id) == 0)
        return 1;
    mark_lost(replicas, subject);
    return 0;
}

bool home_is_in_doubt(struct replicas *replicas, const char *subject)
{
    if (!replicas)
        return false;
    SCOPED_LOCK(&replicas->mutex);
    return !is_beyond_doubt(homes_find(replicas, subject));
}

int home_is_elsewhere(struct replicas *replicas, const char *subject, struct error *err)
{
    char holder[RECORD_ID_SIZE] = "";
    int found = replicas ? records_home_find(replicas->records, subject, holder, NULL, err) : 0;
    if (found <= 0 || strcmp(holder, replicas->id) != 0)
        return found;
    SCOPED_LOCK(&replicas->mutex);
    const struct home *home = homes_find(replicas, subject);
    return !home || !home->settled;
}

/* Returns whether the note has changed. */
static bool remember_note(struct replicas *replicas, const char *subject, json_t *note)
{
    SCOPED_LOCK(&replicas->mutex);
    struct home *home = homes_find(replicas, subject);
    if (!home || (!home->note && !note))
        return false;
    json_decref(home->note);
    home->note = json_incref(note);
    return true;
}

int home_set_note(struct replicas *replicas, const char *subject, json_t *note, struct error *err)
{
    cleanup_json json_t *taken = note;
    cleanup_buf struct buf text = {0};
    if (!replicas || !remember_note(replicas, subject, taken))
        return 0;
    if (taken)
        json_append(&text, taken);
    int written =
        buf_check(&text, err) < 0
            ? -1
            : records_home_set_note(replicas->records, subject, replicas->id, buf_text(&text), err);
    if (written)
        return written < 0 ? -1 : 0;
    mark_lost(replicas, subject);
    return home_refuse_moved(err);
}

int home_hand_on(struct replicas *replicas, const char *subject, struct error *err)
{
    if (!replicas)
        return 0;
    mark_lost(replicas, subject);
    return records_home_claim(replicas->records, subject, NOBODY, replicas->id, err) < 0 ? -1 : 0;
}

int home_refuse_moved(struct error *err)
{
    return error_set(err, ERROR_UNAVAILABLE, "another replica is taking over; try again");
}
