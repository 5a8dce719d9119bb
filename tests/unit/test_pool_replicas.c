/* Several pools on one real Valkey, as replicas. Each logs in as a user of its own, so that it can
 * be cut off alone. tests/contract/test_contract_pool.py gives it SANDBOX_REDIS_URL. */
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/random.h"
#include "base/settings.h"
#include "fake_controller.h"
#include "pool/admin.h"
#include "scratch.h"
#include "valkey/valkey.h"
#include "wire/channel.h"

#define REPLICAS 3
#define CALLS 30

struct replica {
    struct fixture *fixture;
    struct settings settings;
    char user[2], url[128];
    struct pool *pool;
    atomic_int served;
};

struct fixture {
    struct controller controller;
    struct settings settings;
    char deployment[17], key[64];
    struct scratch scratch;
    struct valkey *valkey;
    struct replica replicas[REPLICAS];
    struct error err;
    atomic_int with_ann, most_with_ann;
};

static redisReply *command(struct fixture *f, const char *const *texts, struct valkey_word last)
{
    struct valkey_word words[12];
    size_t count = 0;
    for (; texts[count]; count++)
        words[count] = valkey_text(texts[count]);
    words[count] = last;
    redisReply *reply = NULL;
    if (valkey_call(f->valkey, words, count + !!last.data, &reply, &f->err) < 0)
        fail_msg("%s", f->err.message);
    return reply;
}

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define RUN(f, ...) freeReplyObject(command(f, WORDS(__VA_ARGS__), (struct valkey_word){0}))

static void allow(struct fixture *f, size_t index, const char *rule)
{
    RUN(f, "ACL", "SETUSER", f->replicas[index].user, "on", ">p@ss", "~*", "&*", rule);
}

static struct pool *start(struct fixture *f, size_t index)
{
    struct replica *replica = &f->replicas[index];
    replica->settings = f->settings;
    replica->settings.redis_url = replica->url;
    assert_int_equal(
        pool_open(&f->controller, &replica->settings, f->scratch.records, &replica->pool, &f->err),
        0);
    return replica->pool;
}

static json_int_t count_of(struct pool *pool, const char *group, const char *name)
{
    struct error err;
    cleanup_json json_t *status = NULL;
    if (pool_status(pool, &status, &err) < 0)
        return -1;
    return json_integer_value(
        json_object_get(group ? json_object_get(status, group) : status, name));
}

#define COUNT(pool, name) count_of(pool, NULL, name)

static struct lease *take(struct pool *pool, struct pool_request request)
{
    struct error err;
    struct lease *lease = NULL;
    request.cancel_fd = -1;
    if (pool_acquire(pool, &request, &lease, &err) < 0)
        fail_msg("%s", err.message);
    return lease;
}

#define TAKE_LEASE(pool, ...) take(pool, (struct pool_request){__VA_ARGS__})

static bool is_refused(struct pool *pool, const char *why)
{
    struct error err;
    cleanup_lease struct lease *lease = NULL;
    return pool_acquire(pool, &(struct pool_request){.cancel_fd = -1}, &lease, &err) < 0 &&
           err.kind == ERROR_UNAVAILABLE && strstr(err.message, why);
}

static int guests_of(struct fixture *f, const char *image)
{
    SCOPED_LOCK(&f->controller.mutex);
    int count = 0;
    for (size_t i = 0; i < GUESTS_MAX; i++)
        count += f->controller.guests[i].name[0] && !strcmp(f->controller.guests[i].image, image);
    return count;
}

static void *call_repeatedly(void *argument)
{
    struct replica *replica = argument;
    struct fixture *f = replica->fixture;
    for (int i = 0; i < CALLS; i++) {
        struct error err;
        cleanup_lease struct lease *lease = NULL;
        struct pool_request request = {.member = i % 2 ? "ann" : NULL, .cancel_fd = -1};
        if (pool_acquire(replica->pool, &request, &lease, &err) < 0)
            continue;
        if (request.member && ++f->with_ann > 1)
            f->most_with_ann = 2;
        usleep(200);
        replica->served += wire_alive(lease_channel(lease));
        f->with_ann -= !!request.member;
    }
    return NULL;
}

static void replicas_share_the_ceiling_and_a_members_cap_and_none_starves(void **state)
{
    struct fixture *f = *state;
    f->controller.in_place = true;
    f->settings.max_concurrent_per_member = 1;
    f->settings.replica_ttl_seconds = 600; /* so that only messages wake them */
    pthread_t threads[REPLICAS * 4];
    for (size_t i = 0; i < REPLICAS; i++)
        start(f, i);
    for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
        pthread_create(&threads[i], NULL, call_repeatedly, &f->replicas[i % REPLICAS]);
    for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
        pthread_join(threads[i], NULL);

    for (size_t i = 0; i < REPLICAS; i++)
        assert_int_equal(f->replicas[i].served, 4 * CALLS);
    assert_int_equal(f->most_with_ann, 0);
    assert_int_equal(f->controller.creates, 2);
    AWAIT(f->controller.resets == (int)ARRAY_SIZE(threads) * CALLS);
}

static void a_lease_that_is_taken_over_is_lost_to_its_former_owner(void **state)
{
    struct fixture *f = *state;
    struct pool *a = start(f, 0);
    cleanup_lease struct lease *former = TAKE_LEASE(a, .held = true);
    assert_int_equal(f->controller.dials, 0);
    struct pool *b = start(f, 1);
    uint64_t id = lease_id(former);
    cleanup_lease struct lease *lease = NULL;
    assert_int_equal(pool_take_over(b, id, &lease, &f->err), 0);
    AWAIT(!wire_alive(lease_channel(former)));
    pool_release(&former);
    assert_true(pool_is_leased(a, lease_id(lease)) && wire_alive(lease_channel(lease)));
    assert_int_equal(pool_take_over(a, id, &former, &f->err), -1);
    assert_int_equal(f->err.kind, ERROR_GONE);

    id = lease_id(lease);
    pool_park(&lease, 1);
    lease = TAKE_LEASE(a, .reclaim = id);
    assert_true(lease_reclaimed(lease));
}

static void a_lease_that_is_left_outlives_its_replica_and_a_failed_take_over(void **state)
{
    struct fixture *f = *state;
    struct pool *a = start(f, 0);
    cleanup_lease struct lease *lease = TAKE_LEASE(a, .one_call = true);
    uint64_t id = lease_id(lease);
    pool_drain(a);
    assert_true(is_refused(a, "shutting down"));
    pool_leave(&lease);
    pool_close(TAKE(f->replicas[0].pool));

    struct pool *b = start(f, 1);
    f->controller.unreachable = true;
    assert_int_equal(pool_take_over(b, id, &lease, &f->err), -1);
    assert_int_equal(f->err.kind, ERROR_UNAVAILABLE);
    AWAIT(is_refused(b, "the cable is cut"));
    f->controller.unreachable = false;
    assert_int_equal(pool_take_over(b, id, &lease, &f->err), 0);
}

static void a_silent_replica_keeps_only_what_can_be_taken_over(void **state)
{
    struct fixture *f = *state;
    struct pool *a = start(f, 0), *b = start(f, 1);
    cleanup_lease struct lease *call = TAKE_LEASE(a, .one_call = true);
    cleanup_lease struct lease *turn = TAKE_LEASE(a, .member = "ann");
    allow(f, 0, "-@scripting");
    cleanup_lease struct lease *next = TAKE_LEASE(b, .member = "ann");
    assert_true(pool_is_leased(b, lease_id(next)));
    assert_false(pool_is_leased(b, lease_id(call)));
    assert_true(pool_is_leased(b, lease_id(turn)) && wire_alive(lease_channel(turn)));
    assert_int_equal(f->controller.most_alive, 2);
}

static void a_replica_that_freezes_in_its_turn_is_passed_over(void **state)
{
    struct fixture *f = *state;
    struct pool *pool = start(f, 0);
    RUN(f, "HSET", f->key, "line", "dead:200 f00d:200", "turn_ends", "0");
    cleanup_lease struct lease *lease = TAKE_LEASE(pool, .one_call = true);
    assert_true(pool_is_leased(pool, lease_id(lease)));
    cleanup_reply redisReply *line = command(f, WORDS("HGET", f->key), valkey_text("line"));
    assert_string_equal(line->str, "");
}

static void without_valkey_calls_are_refused_and_releases_wait(void **state)
{
    struct fixture *f = *state;
    allow(f, 0, "-@scripting");
    struct pool *pool = start(f, 0);
    assert_int_equal(pool_check_ready(pool, &f->err), -1);
    allow(f, 0, "+@all");
    AWAIT(pool_check_ready(pool, &f->err) == 0);

    cleanup_lease struct lease *lease = TAKE_LEASE(pool, .one_call = true);
    uint64_t id = lease_id(lease);
    allow(f, 0, "-@scripting");
    assert_true(is_refused(pool, "Valkey"));
    assert_true(wire_alive(lease_channel(lease)));
    pool_park(&lease, 1);
    allow(f, 0, "+@all");
    AWAIT(pool_is_parked(pool, id) && COUNT(pool, "leased") == 0);
}

static void a_waiter_whose_message_is_lost_is_served_all_the_same(void **state)
{
    struct fixture *f = *state;
    f->settings.warm_pool_min = f->settings.pool_max_allocated = 1;
    allow(f, 0, "-@pubsub");
    allow(f, 1, "-@pubsub");
    struct pool *a = start(f, 0), *b = start(f, 1);
    struct lease *lease = TAKE_LEASE(a, .one_call = true);
    pthread_t thread;
    pthread_create(&thread, NULL, call_repeatedly, &f->replicas[1]);
    AWAIT(COUNT(a, "queued") == 1);
    pool_release(&lease);
    pthread_join(thread, NULL);
    assert_int_equal(f->replicas[1].served, CALLS);
    assert_int_equal(COUNT(b, "queued"), 0);
}

static void a_state_that_is_lost_older_or_damaged_costs_every_worker(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(scratch_open(&f->scratch), 0);
    struct pool *a = start(f, 0), *b = start(f, 1);
    cleanup_json json_t *edit = json_pack("{sisi}", "version", 1, "acquire_queue_max", 7);
    cleanup_json json_t *policy = NULL;
    assert_int_equal(pool_edit_policy(a, edit, NULL, &policy, &f->err), 0);
    assert_int_equal(pool_edit_policy(b, edit, NULL, &policy, &f->err), -1);
    assert_int_equal(f->err.kind, ERROR_CONFLICT);

    for (int fault = 0; fault < 3; fault++) {
        AWAIT(COUNT(b, "idle") == 2);
        cleanup_reply redisReply *dump = command(f, WORDS("DUMP"), valkey_text(f->key));
        struct lease *lease = TAKE_LEASE(a, .held = true);
        int creates = f->controller.creates;
        allow(f, 1, "-@scripting"); /* it must not write over what a has yet to notice */
        struct valkey_word restore[] = {valkey_text("RESTORE"),
                                        valkey_text(f->key),
                                        valkey_text("0"),
                                        {dump->str, dump->len},
                                        valkey_text("REPLACE")};
        if (fault == 0)
            RUN(f, "DEL", f->key);
        else if (fault == 1)
            assert_int_equal(valkey_call(f->valkey, restore, 5, NULL, &f->err), 0);
        else
            RUN(f, "HSET", f->key, "tag", "x", "state", "rubbish");
        AWAIT(!wire_alive(lease_channel(lease)));
        pool_release(&lease);
        allow(f, 1, "+@all");
        AWAIT(f->controller.creates == creates + 2 && COUNT(b, "idle") == 2);
        assert_int_equal(f->controller.most_alive, 2);
        assert_int_equal(count_of(b, "policy", "acquire_queue_max"), 7);
    }
}

static void the_youngest_replica_selects_the_image_until_it_drains(void **state)
{
    struct fixture *f = *state;
    f->settings.worker_image = "old";
    struct pool *old = start(f, 0);
    AWAIT(guests_of(f, "old") == 2);
    f->settings.worker_image = "new";
    start(f, 1);
    AWAIT(guests_of(f, "new") == 2);
    assert_int_equal(f->controller.creates, 4);

    f->settings.worker_image = "missing";
    struct pool *late = start(f, 2);
    AWAIT(is_refused(old, "not in the registry") && is_refused(late, "not in the registry"));
    pool_drain(late);
    AWAIT(guests_of(f, "new") == 2);
    assert_int_equal(f->controller.creates, 6);
}

static void unsafe_mixes_of_store_and_controller_are_refused(void **state)
{
    struct fixture *f = *state;
    struct pool *second = NULL;
    f->settings.lease_backend = "memory";
    assert_int_equal(pool_open(&f->controller, &f->settings, NULL, &second, &f->err), -1);
    assert_non_null(strstr(f->err.message, "needs SANDBOX_LEASE_BACKEND=redis"));

    f->settings.lease_backend = "redis";
    f->controller.shared = false;
    cleanup_lease struct lease *lease = TAKE_LEASE(start(f, 0), .one_call = true);
    assert_int_equal(pool_open(&f->controller, &f->settings, NULL, &second, &f->err), -1);
    assert_non_null(strstr(f->err.message, "SANDBOX_DEPLOYMENT_ID"));
    assert_true(wire_alive(lease_channel(lease)));
}

static int set_up(void **state)
{
    struct fixture *f = *state = calloc(1, sizeof *f);
    if (!f || settings_load(&f->settings, NULL, environ, &f->err) < 0 ||
        valkey_open(f->settings.redis_url, &f->valkey, &f->err) < 0 ||
        random_hex(f->deployment, sizeof f->deployment, &f->err) < 0)
        return -1;
    pthread_mutex_init(&f->controller.mutex, NULL);
    f->controller.shared = true;
    f->settings.deployment_id = f->deployment;
    f->settings.replica_ttl_seconds = 2;
    f->settings.warm_pool_min = f->settings.pool_max_allocated = 2;
    snprintf(f->key, sizeof f->key, "berth:%s:pool", f->deployment);
    for (size_t i = 0; i < REPLICAS; i++) {
        struct replica *replica = &f->replicas[i];
        replica->fixture = f;
        replica->user[0] = (char)('a' + i);
        snprintf(replica->url, sizeof replica->url, "redis://%c:p%%40ss%s", replica->user[0],
                 strrchr(f->settings.redis_url, '@'));
        allow(f, i, "+@all");
    }
    return 0;
}

static int tear_down(void **state)
{
    cleanup_free struct fixture *f = *state;
    for (size_t i = 0; i < REPLICAS; i++) {
        pool_close(f->replicas[i].pool);
        RUN(f, "ACL", "DELUSER", f->replicas[i].user);
    }
    valkey_close(f->valkey);
    scratch_close(&f->scratch);
    kill_guests(&f->controller);
    settings_free(&f->settings);
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(replicas_share_the_ceiling_and_a_members_cap_and_none_starves),
        TEST(a_lease_that_is_taken_over_is_lost_to_its_former_owner),
        TEST(a_lease_that_is_left_outlives_its_replica_and_a_failed_take_over),
        TEST(a_silent_replica_keeps_only_what_can_be_taken_over),
        TEST(a_replica_that_freezes_in_its_turn_is_passed_over),
        TEST(without_valkey_calls_are_refused_and_releases_wait),
        TEST(a_waiter_whose_message_is_lost_is_served_all_the_same),
        TEST(a_state_that_is_lost_older_or_damaged_costs_every_worker),
        TEST(the_youngest_replica_selects_the_image_until_it_drains),
        TEST(unsafe_mixes_of_store_and_controller_are_refused),
    };
    if (!getenv("SANDBOX_REDIS_URL")) {
        puts("skipped: these tests need SANDBOX_REDIS_URL");
        return 0;
    }
    signal(SIGPIPE, SIG_IGN);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
