/* The contract of both stores: the pool with its real threads and channels, on the store that
 * SANDBOX_LEASE_BACKEND names. */
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/settings.h"
#include "base/util.h"
#include "fake_controller.h"
#include "pool/admin.h"
#include "scratch.h"
#include "wire/channel.h"

#define CROWD 64

struct fixture {
    struct controller controller;
    struct settings settings;
    char deployment[17];
    struct scratch scratch;
    struct pool *pool;
    struct error err;
    atomic_int served, refused;
};

static void open_pool(struct fixture *f, int64_t minimum, int64_t ceiling)
{
    f->settings.warm_pool_min = minimum;
    f->settings.pool_max_allocated = ceiling;
    f->settings.pool_target_idle = 0;
    assert_int_equal(pool_open(&f->controller, &f->settings, f->scratch.records, &f->pool, &f->err),
                     0);
}

static int acquire(struct fixture *f, struct lease **lease)
{
    return pool_acquire(f->pool, &(struct pool_request){.cancel_fd = -1}, lease, &f->err);
}

/* `group` may be NULL. */
static json_int_t status_of(struct fixture *f, const char *group, const char *name)
{
    cleanup_json json_t *status = NULL;
    assert_int_equal(pool_status(f->pool, &status, &f->err), 0);
    json_t *value = json_object_get(group ? json_object_get(status, group) : status, name);
    assert_true(json_is_integer(value));
    return json_integer_value(value);
}

static void *call_repeatedly(void *argument)
{
    struct fixture *f = argument;
    for (int i = 0; i < 20; i++) {
        struct error err;
        cleanup_lease struct lease *lease = NULL;
        struct pool_request request = {.member = i % 2 ? "ann" : NULL, .cancel_fd = -1};
        if (pool_acquire(f->pool, &request, &lease, &err) == 0)
            f->served += wire_alive(lease_channel(lease));
        else
            f->refused += err.kind == ERROR_BUSY;
    }
    return NULL;
}

static void a_crowd_is_served_or_refused_and_the_pool_returns_to_its_minimum(void **state)
{
    struct fixture *f = *state;
    f->settings.acquire_queue_max = CROWD / 2;
    f->settings.burst_idle_ttl_seconds = 0;
    open_pool(f, 2, 4);
    pthread_t threads[CROWD];
    for (size_t i = 0; i < CROWD; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, call_repeatedly, f), 0);
    for (size_t i = 0; i < CROWD; i++)
        pthread_join(threads[i], NULL);

    assert_int_equal(f->served + f->refused, CROWD * 20);
    assert_true(f->served > 0 && f->controller.creates >= f->served);
    assert_true(f->controller.most_alive <= 4);
    AWAIT(status_of(f, NULL, "idle") == 2 && f->controller.alive == 2);
}

static void dead_idle_workers_are_replaced_without_a_caller(void **state)
{
    struct fixture *f = *state;
    open_pool(f, 2, 2);
    assert_int_equal(pool_await_warm(f->pool, NO_DEADLINE, &f->err), 0);
    kill_guests(&f->controller);
    AWAIT(status_of(f, "evictions", "died") == 2 && status_of(f, NULL, "idle") == 2);
}

static void a_create_whose_reply_is_lost_is_found_and_deleted(void **state)
{
    struct fixture *f = *state;
    f->controller.lose_one_reply = true;
    open_pool(f, 0, 1);
    cleanup_lease struct lease *lease = NULL;
    assert_int_equal(acquire(f, &lease), 0);
    assert_int_equal(status_of(f, "evictions", "create_unconfirmed"), 1);
    assert_int_equal(f->controller.most_alive, 1);
}

static void failing_creates_are_reported_with_their_cause_until_they_mend(void **state)
{
    struct fixture *f = *state;
    f->controller.refuse = true;
    open_pool(f, 1, 1);
    assert_int_equal(pool_await_warm(f->pool, NO_DEADLINE, &f->err), -1);
    cleanup_lease struct lease *lease = NULL;
    assert_int_equal(acquire(f, &lease), -1);
    assert_int_equal(f->err.kind, ERROR_UNAVAILABLE);
    assert_non_null(strstr(f->err.message, "the disk is full"));
    assert_int_equal(pool_check_ready(f->pool, &f->err), -1);

    f->controller.refuse = false;
    AWAIT(pool_check_ready(f->pool, &f->err) == 0);
}

static void hang_up(void *context, size_t position)
{
    assert_int_equal(position, 1);
    close_fd(context);
}

static void a_caller_that_hangs_up_gives_up_its_ticket(void **state)
{
    struct fixture *f = *state;
    open_pool(f, 1, 1);
    cleanup_lease struct lease *first = NULL;
    assert_int_equal(acquire(f, &first), 0);

    int fds[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds), 0);
    cleanup_close int ours = fds[0];
    struct pool_request request = {.cancel_fd = ours, .on_queued = hang_up, .context = &fds[1]};
    cleanup_lease struct lease *second = NULL;
    assert_int_equal(pool_acquire(f->pool, &request, &second, &f->err), -1);
    assert_int_equal(f->err.kind, ERROR_CANCELLED);
    assert_int_equal(status_of(f, NULL, "queued"), 0);
}

static void heartbeats_keep_a_lease_while_a_wait_for_it_runs_out(void **state)
{
    struct fixture *f = *state;
    f->settings.lease_heartbeat_seconds = 1;
    f->settings.lease_ttl_seconds = 3;
    f->settings.acquire_wait_seconds = 4;
    open_pool(f, 1, 1);
    cleanup_lease struct lease *first = NULL;
    cleanup_lease struct lease *second = NULL;
    assert_int_equal(acquire(f, &first), 0);
    assert_int_equal(acquire(f, &second), -1);
    assert_int_equal(f->err.kind, ERROR_BUSY);
    assert_non_null(strstr(f->err.message, "SANDBOX_POOL_MAX_ALLOCATED"));
    assert_true(wire_alive(lease_channel(first)));
}

static void a_drained_pool_refuses_callers_and_builds_nothing(void **state)
{
    struct fixture *f = *state;
    open_pool(f, 1, 1);
    struct lease *lease = NULL;
    assert_int_equal(acquire(f, &lease), 0);
    pool_drain(f->pool);
    assert_true(wire_alive(lease_channel(lease)));
    pool_abort_leases(f->pool);
    assert_false(wire_alive(lease_channel(lease)));
    pool_release(&lease);
    assert_int_equal(acquire(f, &lease), -1);
    assert_int_equal(f->err.kind, ERROR_UNAVAILABLE);
    pool_close(TAKE(f->pool));
    assert_int_equal(f->controller.creates, 1);
}

static void a_guest_that_never_greets_delays_neither_others_nor_closing(void **state)
{
    struct fixture *f = *state;
    f->controller.mute = true;
    int64_t started = clock_now_ms();
    open_pool(f, 1, 2);
    AWAIT(f->controller.creates == 1);
    f->controller.mute = false;

    cleanup_json json_t *edit = json_pack("{si}", "warm_pool_min", 2);
    cleanup_json json_t *policy = NULL;
    assert_int_equal(pool_edit_policy(f->pool, edit, NULL, &policy, &f->err), 0);
    struct lease *lease = NULL;
    assert_int_equal(acquire(f, &lease), 0);
    pool_release(&lease);
    pool_close(TAKE(f->pool));
    assert_true(clock_now_ms() - started < PATIENCE_MS);
}

static void an_edit_that_cannot_be_saved_changes_nothing(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(scratch_open(&f->scratch), 0);
    open_pool(f, 0, 1);

    cleanup_json json_t *edit = json_pack("{si}", "pool_max_allocated", 2);
    cleanup_json json_t *policy = NULL;
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, before.rlim_max});
    int result = pool_edit_policy(f->pool, edit, NULL, &policy, &f->err);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_int_equal(result, -1);
    assert_int_equal(status_of(f, "policy", "version"), 1);
    assert_int_equal(status_of(f, "policy", "pool_max_allocated"), 1);
}

static void parked_workers_can_be_reclaimed_and_keep_to_their_budget(void **state)
{
    struct fixture *f = *state;
    f->settings.parked_memory_bytes = 100;
    open_pool(f, 2, 4);
    uint64_t ids[2];
    cleanup_lease struct lease *lease = NULL;
    for (size_t i = 0; i < 2; i++) {
        assert_int_equal(acquire(f, &lease), 0);
        ids[i] = lease_id(lease);
        pool_park(&lease, 60);
        assert_true(pool_is_parked(f->pool, ids[i]));
    }
    assert_false(pool_is_parked(f->pool, ids[0]));
    struct pool_request request = {.cancel_fd = -1, .reclaim = ids[1]};
    assert_int_equal(pool_acquire(f->pool, &request, &lease, &f->err), 0);
    assert_true(lease_reclaimed(lease));
}

static void a_revoked_lease_loses_its_channel_and_its_worker(void **state)
{
    struct fixture *f = *state;
    open_pool(f, 1, 1);
    cleanup_lease struct lease *lease = NULL;
    assert_int_equal(acquire(f, &lease), 0);
    assert_true(pool_is_leased(f->pool, lease_id(lease)));
    pool_revoke(f->pool, lease_id(lease));
    assert_false(pool_is_leased(f->pool, lease_id(lease)));
    assert_false(wire_alive(lease_channel(lease)));
    assert_int_equal(status_of(f, "evictions", "lease_expired"), 1);
}

static int set_up(void **state)
{
    struct fixture *f = *state = calloc(1, sizeof *f);
    if (!f)
        return -1;
    pthread_mutex_init(&f->controller.mutex, NULL);
    if (settings_load(&f->settings, NULL, environ, &f->err) < 0)
        return -1;
    f->settings.deployment_id = f->deployment;
    return random_hex(f->deployment, sizeof f->deployment, &f->err);
}

static int tear_down(void **state)
{
    cleanup_free struct fixture *f = *state;
    pool_close(f->pool);
    scratch_close(&f->scratch);
    kill_guests(&f->controller);
    settings_free(&f->settings);
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_crowd_is_served_or_refused_and_the_pool_returns_to_its_minimum),
        TEST(dead_idle_workers_are_replaced_without_a_caller),
        TEST(a_create_whose_reply_is_lost_is_found_and_deleted),
        TEST(failing_creates_are_reported_with_their_cause_until_they_mend),
        TEST(a_caller_that_hangs_up_gives_up_its_ticket),
        TEST(heartbeats_keep_a_lease_while_a_wait_for_it_runs_out),
        TEST(a_drained_pool_refuses_callers_and_builds_nothing),
        TEST(a_guest_that_never_greets_delays_neither_others_nor_closing),
        TEST(parked_workers_can_be_reclaimed_and_keep_to_their_budget),
        TEST(a_revoked_lease_loses_its_channel_and_its_worker),
        TEST(an_edit_that_cannot_be_saved_changes_nothing),
    };
    signal(SIGPIPE, SIG_IGN);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
