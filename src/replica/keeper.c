/* The keeper: releases idle homes, gives up lost ones, and adopts those of the dead, all without
 * anybody having to call. */
#include <string.h>

#include "base/clock.h"
#include "base/util.h"
#include "replica/state.h"

#define ROUND_MS 250
/* Calls tend to come in runs, and those of one run share a claim. */
#define LINGER_MS 1000
#define ORPHANS_PER_SURVEY 256

static bool is_leaving(struct replicas *replicas)
{
    SCOPED_LOCK(&replicas->mutex);
    return replicas->draining || periodic_is_stopping(&replicas->keeper);
}

static void settle_each(struct replicas *replicas, const json_t *subjects)
{
    for (size_t i = 0; i < json_array_size(subjects) && !is_leaving(replicas); i++) {
        struct error ignored; /* The next survey tries again, and a caller is told. */
        cleanup_home struct home *home = NULL;
        home_enter(replicas, json_string_value(json_array_get(subjects, i)), &home, &ignored);
    }
}

/* Appends the subjects on which the records, which give us `listed`, and our memory differ. */
static void find_differences(struct replicas *replicas, const json_t *listed, json_t *subjects)
{
    cleanup_json json_t *unmatched = json_object();
    for (size_t i = 0; i < json_array_size(listed); i++)
        json_object_set(unmatched, json_string_value(json_array_get(listed, i)),
                        json_array_get(listed, i));

    SCOPED_LOCK(&replicas->mutex);
    for (struct home *home = LIST_FIRST(&replicas->homes); home; home = LIST_NEXT(home, entry)) {
        if (!home->claimed)
            continue;
        home->doubted |= json_object_del(unmatched, home->subject) < 0;
        if (home->doubted || home->lost || !home->settled)
            json_array_append_new(subjects, json_string(home->subject));
    }
    const char *name;
    json_t *subject;
    json_object_foreach (unmatched, name, subject)
        json_array_append(subjects, subject);
}

static void survey(struct replicas *replicas)
{
    struct error ignored; /* The heartbeat reports an outage. */
    cleanup_json json_t *listed = json_array();
    cleanup_json json_t *subjects = json_array();
    if (records_home_list(replicas->records, replicas->id, listed, &ignored) < 0)
        return;
    find_differences(replicas, listed, subjects);
    records_home_list_orphans(replicas->records, ORPHANS_PER_SURVEY, subjects, &ignored);
    settle_each(replicas, subjects);
    presence_forget_the_dead(replicas);
}

static void release_idle(struct replicas *replicas, int64_t used_ms)
{
    cleanup_buf struct buf subjects = {0};
    pthread_mutex_lock(&replicas->mutex);
    /* While the records are away, each try could take as long as a connection does. */
    for (struct home *home = LIST_FIRST(&replicas->homes); home && !replicas->unreachable;
         home = LIST_NEXT(home, entry))
        if (!home->holders && home->used_ms <= used_ms)
            buf_append(&subjects, home->subject, strlen(home->subject) + 1);
    pthread_mutex_unlock(&replicas->mutex);
    for (size_t at = 0; at < subjects.length; at += strlen(subjects.data + at) + 1)
        home_release_if_idle(replicas, subjects.data + at, used_ms);
}

static void *keeper_main(void *argument)
{
    struct replicas *replicas = argument;
    int64_t survey_due = 0;
    do {
        if (clock_now_ms() >= survey_due) {
            survey(replicas);
            survey_due = clock_now_ms() + replicas->lifetime_ms / BEATS_PER_LIFETIME;
        }
        release_idle(replicas, clock_now_ms() - (is_leaving(replicas) ? 0 : LINGER_MS));
    } while (periodic_wait(&replicas->keeper, ROUND_MS));
    release_idle(replicas, NO_DEADLINE);
    return NULL;
}

int replicas_start(struct replicas *replicas, struct error *err)
{
    return replicas ? periodic_start(&replicas->keeper, keeper_main, replicas, err) : 0;
}

void replicas_stop(struct replicas *replicas)
{
    if (replicas)
        periodic_stop(&replicas->keeper);
}
