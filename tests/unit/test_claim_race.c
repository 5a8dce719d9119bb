/* The reaper's claim against a user who comes back. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/thread.h"
#include "scratch.h"

#define ROUNDS 400
#define OWNER "owner"
#define NAME "session"
#define NOW 1000 /* A clock that stands still is the hardest case. */

struct race {
    struct records *records;
    struct session_record listed;
    pthread_barrier_t start;
    useconds_t claim_delay;
    int claimed;
};

static void *claim_main(void *argument)
{
    struct race *race = argument;
    struct error err;
    pthread_barrier_wait(&race->start);
    if (race->claim_delay)
        usleep(race->claim_delay);
    race->claimed =
        records_session_claim(race->records, race->listed.id, race->listed.updated_at, NOW, &err);
    return NULL;
}

/* Returns true if the user won. A positive `lead` is the user's, in microseconds. */
static bool run_race(struct records *records, int lead, bool by_touch)
{
    struct error err;
    struct session_record after;
    struct race race = {.records = records, .claim_delay = (useconds_t)MAX(lead, 0)};
    pthread_t reaper;
    assert_int_equal(records_session_use(records, OWNER, NAME, NOW, &race.listed, &err), 1);
    pthread_barrier_init(&race.start, NULL, 2);
    assert_int_equal(thread_start(&reaper, claim_main, &race, &err), 0);
    pthread_barrier_wait(&race.start);
    if (lead < 0)
        usleep((useconds_t)-lead);
    bool used = (by_touch ? records_session_touch : records_session_use)(records, OWNER, NAME, NOW,
                                                                         &after, &err) > 0;
    pthread_join(reaper, NULL);
    pthread_barrier_destroy(&race.start);

    assert_int_equal(race.claimed, !used);
    assert_true(used || err.kind == ERROR_GONE);
    assert_int_equal(records_session_get(records, OWNER, NAME, &after, &err), 1);
    assert_int_equal(after.retiring, !used);
    assert_int_equal(records_session_delete(records, race.listed.id, after.sandbox_id, &err), 1);
    return used;
}

static void exactly_one_of_the_user_and_the_reaper_wins(void **state)
{
    const struct scratch *scratch = *state;
    int wins = 0;
    /* The last loser gets a lead, so that the race stays close on any machine. */
    for (int round = 0, lead = 0; round < ROUNDS; round++) {
        bool used = run_race(scratch->records, lead, round % 2);
        wins += used;
        lead += used ? -20 : 20;
    }
    assert_in_range(wins, 1, ROUNDS - 1);
}

static void a_claim_can_be_taken_again_and_shuts_out_every_write(void **state)
{
    struct records *records = ((struct scratch *)*state)->records;
    struct error err;
    struct session_record listed;
    assert_int_equal(records_session_use(records, OWNER, NAME, NOW, &listed, &err), 1);
    for (int pass = 0; pass < 2; pass++)
        assert_int_equal(records_session_claim(records, listed.id, listed.updated_at, NOW, &err),
                         1);
    assert_int_equal(records_session_set_sandbox(records, listed.id, "", "new", NOW, &err), -1);
    assert_int_equal(err.kind, ERROR_GONE);
    assert_int_equal(records_session_set_turn(records, listed.id, "t", "s", TURN_OPEN, NOW, &err),
                     -1);
    assert_int_equal(err.kind, ERROR_GONE);
}

static void a_sandbox_replaces_only_the_one_that_its_maker_saw(void **state)
{
    struct records *records = records_of(state);
    struct error err;
    struct session_record session;
    assert_int_equal(records_session_use(records, OWNER, NAME, NOW, &session, &err), 1);
    assert_int_equal(records_session_set_sandbox(records, session.id, "", "first", NOW, &err), 1);
    assert_int_equal(records_session_set_sandbox(records, session.id, "", "late", NOW, &err), -1);
    assert_int_equal(err.kind, ERROR_CONFLICT);
    assert_int_equal(records_session_get(records, OWNER, NAME, &session, &err), 1);
    assert_string_equal(session.sandbox_id, "first");
}

static void touching_creates_no_session(void **state)
{
    struct records *records = ((struct scratch *)*state)->records;
    struct error err;
    struct session_record found;
    assert_int_equal(records_session_touch(records, OWNER, NAME, NOW, &found, &err), -1);
    assert_int_equal(err.kind, ERROR_NOT_FOUND);
    assert_int_equal(records_session_get(records, OWNER, NAME, &found, &err), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(exactly_one_of_the_user_and_the_reaper_wins),
        SCRATCH_TEST(a_claim_can_be_taken_again_and_shuts_out_every_write),
        SCRATCH_TEST(touching_creates_no_session),
        SCRATCH_TEST(a_sandbox_replaces_only_the_one_that_its_maker_saw),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
