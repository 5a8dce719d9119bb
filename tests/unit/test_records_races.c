/* Calls to the records at the same instant, each on a connection of its own if there are several.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/thread.h"
#include "scratch.h"
#include "store/ledger.h"
#include "store/plugins.h"
#include "store/rentals.h"
#include "store/replicas.h"

#define RACERS 4
#define ROUNDS 20

struct race;
/* Returns 1 to win, 0 to lose as it should, or -1. */
typedef int race_move(struct race *race, int racer, struct error *err);

struct race {
    struct records *records;
    char name[RECORD_ID_SIZE]; /* new in each round */
    struct sandbox_record sandboxes[RACERS];
    race_move *move;
    pthread_barrier_t start;
};

struct racer {
    struct race *race;
    int number, result;
    pthread_t thread;
    struct error err;
};

static void *racer_main(void *argument)
{
    struct racer *racer = argument;
    pthread_barrier_wait(&racer->race->start);
    racer->result = racer->race->move(racer->race, racer->number, &racer->err);
    return NULL;
}

static int count_winners(struct race *race, race_move *move)
{
    struct racer racers[RACERS];
    struct error err;
    int winners = 0;
    race->move = move;
    pthread_barrier_init(&race->start, NULL, RACERS);
    for (int i = 0; i < RACERS; i++) {
        racers[i] = (struct racer){.race = race, .number = i};
        assert_int_equal(thread_start(&racers[i].thread, racer_main, &racers[i], &err), 0);
    }
    for (int i = 0; i < RACERS; i++)
        pthread_join(racers[i].thread, NULL);
    pthread_barrier_destroy(&race->start);
    for (int i = 0; i < RACERS; i++) {
        if (racers[i].result < 0)
            fail_msg("racer %d: %s", i, racers[i].err.message);
        winners += racers[i].result;
    }
    return winners;
}

/* Each racer has a sandbox. Their owner is the round's name. */
static struct race new_round(void **state)
{
    struct race race = {.records = records_of(state)};
    struct error err;
    assert_int_equal(random_hex(race.name, sizeof race.name, &err), 0);
    for (int i = 0; i < RACERS; i++)
        assert_int_equal(
            records_sandbox_create(race.records, race.name, "default", 0, &race.sandboxes[i], &err),
            1);
    return race;
}

static void check_winners(void **state, race_move *move, int expected)
{
    for (int round = 0; round < ROUNDS; round++) {
        struct race race = new_round(state);
        assert_int_equal(count_winners(&race, move), expected);
    }
}

static int won_unless(int result, enum error_kind loss, const struct error *err)
{
    return result >= 0 ? 1 : err->kind == loss ? 0 : -1;
}

static const struct chunk_ref the_chunk = {.digest = {1}, .size = MIB};

static int commit_the_chunk(struct records *records, struct sandbox_record *sandbox, int64_t quota,
                            struct error *err)
{
    struct chunk_record chunk = {.ref = the_chunk};
    cleanup_hold struct records_hold hold = {0};
    struct buf pinned = {.data = (char *)&chunk, .length = sizeof chunk};
    struct commit_record commit = {.manifest = &pinned,
                                   .pinned = &pinned,
                                   .dropped = &(struct buf){0},
                                   .bytes = MIB,
                                   .quota = quota};
    if (records_chunks_pin(records, sandbox, &chunk, 1, &hold, err) < 0)
        return -1;
    return records_commit(records, sandbox, &commit, err);
}

static int collect(struct records *records, struct error *err)
{
    cleanup_buf struct buf keys = {0};
    return records_collect(records, 100, &keys, err) < 0
               ? -1
               : records_forget_blobs(records, &keys, err);
}

static size_t count_held(struct records *records, const char *id)
{
    cleanup_buf struct buf held = {0};
    struct error err;
    return records_chunks_held(records, id, &held, &err) < 0
               ? 0
               : BUF_COUNT(&held, struct chunk_record);
}

static int grow(struct race *race, int racer, struct error *err)
{
    return won_unless(commit_the_chunk(race->records, &race->sandboxes[racer], 2 * MIB, err),
                      ERROR_TOO_LARGE, err);
}

static void commits_together_stay_within_the_quota(void **state)
{
    check_winners(state, grow, 2);
}

static int claim_or_commit(struct race *race, int racer, struct error *err)
{
    struct sandbox_record sandbox = race->sandboxes[0];
    struct commit_record commit = {
        .manifest = &(struct buf){0}, .pinned = &(struct buf){0}, .dropped = &(struct buf){0}};
    if (racer == 0)
        usleep((useconds_t)race->name[0] % 16 * 50); /* A claim is the quicker call. */
    return won_unless(racer == 0 ? records_sandbox_claim(race->records, &sandbox, err)
                                 : records_commit(race->records, &sandbox, &commit, err),
                      ERROR_CONFLICT, err);
}

static void of_those_who_claim_or_commit_one_generation_one_wins(void **state)
{
    check_winners(state, claim_or_commit, 1);
}

/* Wins by making a sandbox that lacks the chunk. */
static int share_or_drop(struct race *race, int racer, struct error *err)
{
    struct records *records = race->records;
    char copy[RECORD_ID_SIZE];
    if (racer == 0)
        return records_sandbox_delete(records, race->sandboxes[0].id, &(int64_t){0}, err) < 0
                   ? -1
                   : collect(records, err);
    if (racer == 1)
        return collect(records, err);
    if (race->name[0] % 2)
        return commit_the_chunk(records, &race->sandboxes[racer], 0, err) < 0
                   ? -1
                   : count_held(records, race->sandboxes[racer].id) != 1;
    int forked =
        won_unless(records_sandbox_fork(records, race->sandboxes[0].id, "default", 0, 0, copy, err),
                   ERROR_NOT_FOUND, err);
    return forked <= 0 ? forked : count_held(records, copy) != 1;
}

static void a_fork_or_commit_keeps_the_chunk_of_a_sandbox_that_is_being_deleted(void **state)
{
    for (int round = 0; round < 3 * ROUNDS; round++) {
        struct race race = new_round(state);
        struct error err;
        assert_int_equal(commit_the_chunk(race.records, &race.sandboxes[0], 0, &err), 0);
        if (round % 4 == 0)
            assert_int_equal(
                records_sandbox_delete(race.records, race.sandboxes[0].id, &(int64_t){0}, &err), 1);
        assert_int_equal(count_winners(&race, share_or_drop), 0);
    }
}

static int add_key(struct records *records, const char *name, struct error *err)
{
    cleanup_json json_t *key = json_pack("{s:s, s:s, s:[]}", "name", name, "account", "a", "tools");
    return won_unless(records_key_insert(records, key, name, strlen(name), err), ERROR_TOO_LARGE,
                      err);
}

static int add_last_key(struct race *race, int racer, struct error *err)
{
    return add_key(race->records, race->sandboxes[racer].id, err);
}

static void the_last_place_for_a_key_goes_to_one(void **state)
{
    struct error err;
    char name[16];
    for (int i = 0; i < RECORDS_MAX_KEYS; i++) {
        snprintf(name, sizeof name, "%d", i);
        assert_int_equal(add_key(records_of(state), name, &err), 1);
    }
    for (int round = 0; round < ROUNDS; round++) {
        struct race race = new_round(state);
        snprintf(name, sizeof name, "%d", round);
        assert_int_equal(records_key_delete(race.records, name, &err), 1);
        assert_int_equal(count_winners(&race, add_last_key), 1);
    }
}

static int add_plugin(struct race *race, int racer, struct error *err)
{
    const char *id = race->sandboxes[racer].id;
    cleanup_json json_t *summary = json_pack("{s:s, s:s}", "name", id, "digest", id);
    cleanup_json json_t *skills = json_pack("{s:s}", race->name, "text");
    struct buf bundle = {.data = race->name, .length = 1};
    return won_unless(records_plugin_add(race->records, summary, skills, &bundle, err),
                      ERROR_CONFLICT, err);
}

static void a_skills_name_goes_to_one_plugin(void **state)
{
    check_winners(state, add_plugin, 1);
}

static int put_seed(struct race *race, int racer, struct error *err)
{
    cleanup_json json_t *replaced = NULL;
    cleanup_json json_t *seed = json_pack("{s:s, s:s, s:{}}", "name", "seed", "sandbox_id",
                                          race->sandboxes[racer].id, "env");
    return records_seed_put(race->records, race->name, seed, "", &replaced, err) < 0 ? -1
                                                                                     : !replaced;
}

static void each_seed_that_is_replaced_is_handed_back(void **state)
{
    check_winners(state, put_seed, 1);
}

static int note_or_delete(struct race *race, int racer, struct error *err)
{
    char sandbox_id[SESSION_SANDBOX_ID_SIZE];
    if (racer == 0)
        return records_session_delete(race->records, race->name, sandbox_id, err);
    cleanup_json json_t *notes = json_pack("[{s:i, s:s, s:{}}]", "kind", LEDGER_SKILL, "key",
                                           race->sandboxes[racer].id, "entry");
    return records_ledger_add(race->records, race->name, notes, err);
}

static void no_note_outlives_its_session(void **state)
{
    for (int round = 0; round < ROUNDS; round++) {
        struct race race = new_round(state);
        struct session_record session;
        struct error err;
        cleanup_json json_t *notes = json_array();
        assert_int_equal(records_session_use(race.records, race.name, "s", 1, &session, &err), 1);
        memcpy(race.name, session.id, sizeof race.name);
        assert_int_equal(count_winners(&race, note_or_delete), 1);
        assert_int_equal(records_ledger_list(race.records, session.id, LEDGER_SKILL, notes, &err),
                         0);
    }
}

static int claim_home(struct race *race, int racer, struct error *err)
{
    return records_home_claim(race->records, race->name, race->sandboxes[racer].id, "", err);
}

static int claim_duty(struct race *race, int racer, struct error *err)
{
    (void)racer;
    return records_duty_claim(race->records, race->name, 3600000, err);
}

static int add_document(struct race *race, int racer, struct error *err)
{
    return records_document_swap(race->records, race->name, NULL, race->sandboxes[racer].id, err);
}

static void a_home_a_duty_and_a_new_document_each_go_to_one(void **state)
{
    check_winners(state, claim_home, 1);
    check_winners(state, claim_duty, 1);
    check_winners(state, add_document, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(commits_together_stay_within_the_quota),
        cmocka_unit_test(of_those_who_claim_or_commit_one_generation_one_wins),
        cmocka_unit_test(a_fork_or_commit_keeps_the_chunk_of_a_sandbox_that_is_being_deleted),
        cmocka_unit_test(the_last_place_for_a_key_goes_to_one),
        cmocka_unit_test(a_skills_name_goes_to_one_plugin),
        cmocka_unit_test(each_seed_that_is_replaced_is_handed_back),
        cmocka_unit_test(no_note_outlives_its_session),
        cmocka_unit_test(a_home_a_duty_and_a_new_document_each_go_to_one),
    };
    return cmocka_run_group_tests(tests, scratch_set_up, scratch_tear_down);
}
