/* The pool's rules, one at a time. The simulation covers how they combine. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "pool/machine.h"

#define LEASE_TTL_MS 900000
#define COOLDOWN_MS 300000

#define SEND(m, ...) send_after(m, 0, (struct pool_event){__VA_ARGS__})

#define EDIT(m, field, value)                           \
    do {                                                \
        struct pool_policy next = (m)->policy;          \
        next.version++;                                 \
        next.field = (value);                           \
        SEND(m, .type = EVENT_POLICY, .policy = &next); \
    } while (0)

static int send_after(struct pool_machine *m, int64_t delay_ms, struct pool_event event)
{
    struct error err;
    return machine_step(m, &event, m->clock + delay_ms, &err);
}

static void pass(struct pool_machine *m, int64_t delay_ms)
{
    send_after(m, delay_ms, (struct pool_event){.type = EVENT_TICK});
}

static const struct pool_effect *effect_of(const struct pool_machine *m, enum pool_effect_type type)
{
    for (size_t i = 0; i < m->effect_count; i++) {
        if (m->effects[i].type == type)
            return &m->effects[i];
    }
    return NULL;
}

static struct pool_effect expect(const struct pool_machine *m, enum pool_effect_type type)
{
    const struct pool_effect *effect = effect_of(m, type);
    assert_non_null(effect);
    return effect ? *effect : (struct pool_effect){0};
}

static void answer(struct pool_machine *m, enum pool_event_type type, uint64_t worker,
                   enum outcome outcome)
{
    assert_int_equal(SEND(m, .type = type, .worker = worker, .outcome = outcome), 1);
}

static void list(struct pool_machine *m, const char *name)
{
    SEND(m, .type = EVENT_INVENTORY, .inventory = m->inventory_asked, .outcome = OUTCOME_DONE,
         .names = name, .names_length = name ? strlen(name) + 1 : 0);
}

/* Lets every create, reset and delete succeed. */
static void settle(struct pool_machine *m)
{
    for (size_t i = 0; i < m->worker_count;) {
        const struct pool_worker *worker = &m->workers[i++];
        if (worker->state == WORKER_CREATING)
            answer(m, EVENT_CREATED, worker->id, OUTCOME_DONE);
        else if (worker->state == WORKER_RESETTING)
            answer(m, EVENT_RESET, worker->id, OUTCOME_DONE);
        else if (worker->state == WORKER_RETIRING)
            answer(m, EVENT_DELETED, worker->id, OUTCOME_DONE);
        else
            continue;
        i = 0;
    }
}

static void start(struct pool_machine *m, int64_t minimum, int64_t ceiling)
{
    struct pool_policy policy = {
        .version = 1,
        .warm_pool_min = minimum,
        .pool_max_allocated = ceiling,
        .burst_idle_ttl_seconds = COOLDOWN_MS / 1000,
        .max_concurrent_creates = 3,
        .acquire_wait_seconds = 30,
        .acquire_queue_max = 256,
        .max_concurrent_per_member = 2,
    };
    struct error err;
    assert_int_equal(machine_init(m, &policy, LEASE_TTL_MS, "w", 0, &err), 0);
    pass(m, 0);
    list(m, NULL);
    settle(m);
}

static void acquire(struct pool_machine *m, uint64_t lease, const char *member)
{
    assert_int_equal(SEND(m, .type = EVENT_ACQUIRE, .lease = lease, .member = member), 1);
}

/* Returns the worker. */
static uint64_t take(struct pool_machine *m, uint64_t lease, const char *member)
{
    acquire(m, lease, member);
    assert_int_equal(expect(m, EFFECT_GRANT).lease, lease);
    return expect(m, EFFECT_GRANT).worker;
}

static int release(struct pool_machine *m, uint64_t lease)
{
    return SEND(m, .type = EVENT_RELEASE, .lease = lease);
}

static void creates_start_together_up_to_their_bound(void **state)
{
    struct pool_machine *m = *state;
    start(m, 0, 32);
    EDIT(m, warm_pool_min, 5);
    assert_int_equal(machine_count(m, WORKER_CREATING), 3);
    settle(m);
    assert_int_equal(machine_count(m, WORKER_IDLE), 5);
}

static void a_member_at_its_cap_holds_up_nobody(void **state)
{
    struct pool_machine *m = *state;
    start(m, 4, 4);
    take(m, 1, "ann");
    take(m, 2, "ann");
    acquire(m, 3, "ann");
    assert_int_equal(machine_queued(m), 1);
    take(m, 4, "bob");
    release(m, 1);
    assert_int_equal(expect(m, EFFECT_GRANT).lease, 3);
}

static void waiters_are_served_in_order_and_one_that_left_is_skipped(void **state)
{
    struct pool_machine *m = *state;
    start(m, 1, 1);
    take(m, 1, NULL);
    for (uint64_t lease = 2; lease <= 4; lease++)
        acquire(m, lease, NULL);
    release(m, 2);
    release(m, 1);
    assert_null(effect_of(m, EFFECT_GRANT));
    settle(m);
    assert_int_equal(expect(m, EFFECT_GRANT).lease, 3);
}

static void a_wait_runs_out_on_time_and_names_the_ceiling(void **state)
{
    struct pool_machine *m = *state;
    start(m, 1, 1);
    take(m, 1, NULL);
    acquire(m, 2, NULL);
    pass(m, 29999);
    assert_int_equal(machine_queued(m), 1);
    pass(m, 1);
    assert_int_equal(expect(m, EFFECT_REFUSE).obstacle, OBSTACLE_CEILING);
}

static void a_wait_of_zero_takes_a_new_create_but_not_a_reset(void **state)
{
    struct pool_machine *m = *state;
    start(m, 0, 1);
    EDIT(m, acquire_wait_seconds, 0);
    acquire(m, 1, NULL);
    pass(m, 5000);
    settle(m);
    assert_int_equal(expect(m, EFFECT_GRANT).lease, 1);
    release(m, 1);
    acquire(m, 2, NULL);
    assert_int_equal(expect(m, EFFECT_REFUSE).obstacle, OBSTACLE_CEILING);
}

static void a_shorter_queue_keeps_its_tickets_and_refuses_new_ones(void **state)
{
    struct pool_machine *m = *state;
    start(m, 1, 1);
    for (uint64_t lease = 1; lease <= 4; lease++)
        acquire(m, lease, NULL);
    EDIT(m, acquire_queue_max, 1);
    acquire(m, 5, NULL);
    assert_int_equal(expect(m, EFFECT_REFUSE).obstacle, OBSTACLE_QUEUE_FULL);
    assert_int_equal(machine_queued(m), 3);
}

static void a_lower_ceiling_retires_workers_as_they_come_back(void **state)
{
    struct pool_machine *m = *state;
    start(m, 2, 2);
    take(m, 1, NULL);
    take(m, 2, NULL);
    EDIT(m, warm_pool_min, 1);
    EDIT(m, pool_max_allocated, 1);
    assert_int_equal(m->effect_count, 0);
    release(m, 1);
    assert_int_equal(expect(m, EFFECT_DELETE).eviction, EVICTION_OVER_CEILING);
    assert_null(effect_of(m, EFFECT_RESET));
    release(m, 2);
    expect(m, EFFECT_RESET);
}

static void an_ambiguous_create_counts_until_it_is_confirmed_gone(void **state)
{
    struct pool_machine *m = *state;
    start(m, 0, 1);
    acquire(m, 1, NULL);
    struct pool_effect create = expect(m, EFFECT_CREATE);
    answer(m, EVENT_CREATED, create.worker, OUTCOME_UNKNOWN);
    pass(m, 1000);
    list(m, create.name);
    assert_string_equal(expect(m, EFFECT_DELETE).name, create.name);
    assert_null(effect_of(m, EFFECT_CREATE));
    answer(m, EVENT_DELETED, create.worker, OUTCOME_DONE);
    assert_string_not_equal(expect(m, EFFECT_CREATE).name, create.name);
}

static void a_stray_is_deleted_and_counts_until_then(void **state)
{
    struct pool_machine *m = *state;
    start(m, 0, 1);
    pass(m, POOL_INVENTORY_INTERVAL_MS);
    list(m, "other-1");
    assert_int_equal(expect(m, EFFECT_DELETE).eviction, EVICTION_STRAY);
    acquire(m, 1, NULL);
    assert_null(effect_of(m, EFFECT_CREATE));
}

static void creates_that_keep_failing_back_off_and_then_refuse_the_waiter(void **state)
{
    struct pool_machine *m = *state;
    start(m, 0, 1);
    acquire(m, 1, NULL);
    for (int64_t delay = 100; delay <= 200; delay *= 2) {
        answer(m, EVENT_CREATED, expect(m, EFFECT_CREATE).worker, OUTCOME_FAILED);
        assert_int_equal(m->wake_at - m->clock, delay);
        pass(m, delay);
    }
    answer(m, EVENT_CREATED, expect(m, EFFECT_CREATE).worker, OUTCOME_FAILED);
    assert_int_equal(expect(m, EFFECT_REFUSE).obstacle, OBSTACLE_CREATES_FAILING);
    assert_true(m->templates[0].broken);
    pass(m, 20000);
    assert_false(m->templates[0].broken);
}

static void a_reset_without_evidence_evicts(void **state)
{
    struct pool_machine *m = *state;
    start(m, 1, 1);
    uint64_t worker = take(m, 1, NULL);
    release(m, 1);
    SEND(m, .type = EVENT_RESET, .worker = worker);
    assert_int_equal(expect(m, EFFECT_DELETE).eviction, EVICTION_RESET_UNPROVEN);
}

static void an_expired_worker_is_deleted_and_a_late_release_publishes_nothing(void **state)
{
    struct pool_machine *m = *state;
    start(m, 1, 1);
    uint64_t worker = take(m, 1, NULL);
    send_after(m, LEASE_TTL_MS - 1, (struct pool_event){.type = EVENT_HEARTBEAT, .lease = 1});
    pass(m, LEASE_TTL_MS - 1);
    assert_int_equal(machine_count(m, WORKER_LEASED), 1);
    pass(m, 1);
    assert_int_equal(expect(m, EFFECT_REVOKE).lease, 1);
    assert_int_equal(expect(m, EFFECT_DELETE).eviction, EVICTION_LEASE_EXPIRED);
    settle(m);
    assert_int_not_equal(take(m, 2, NULL), worker);
    assert_int_equal(release(m, 1), 0);
    assert_int_equal(machine_count(m, WORKER_LEASED), 1);
}

static void a_clock_that_jumps_back_neither_shortens_nor_lengthens_a_wait(void **state)
{
    struct pool_machine *m = *state;
    start(m, 1, 1);
    take(m, 1, NULL);
    acquire(m, 2, NULL);
    pass(m, 10000);
    pass(m, -3600000);
    pass(m, 19999);
    assert_int_equal(machine_queued(m), 1);
    pass(m, 1);
    assert_int_equal(machine_queued(m), 0);
}

static void a_new_revision_replaces_idle_workers_now_and_busy_ones_after(void **state)
{
    struct pool_machine *m = *state;
    start(m, 2, 2);
    take(m, 1, NULL);
    SEND(m, .type = EVENT_TEMPLATE, .revision = 7);
    assert_int_equal(machine_count(m, WORKER_RETIRING), 1);
    release(m, 1);
    assert_int_equal(expect(m, EFFECT_DELETE).eviction, EVICTION_OLD_REVISION);
    settle(m);
    take(m, 2, NULL);
    assert_int_equal(expect(m, EFFECT_GRANT).revision, 7);
}

static void an_idle_worker_of_another_template_makes_way(void **state)
{
    struct pool_machine *m = *state;
    start(m, 2, 2);
    assert_int_equal(SEND(m, .type = EVENT_ACQUIRE, .lease = 1, .template = "r"), -1);
    SEND(m, .type = EVENT_TEMPLATE, .template = "r");
    SEND(m, .type = EVENT_ACQUIRE, .lease = 1, .template = "r");
    assert_int_equal(expect(m, EFFECT_DELETE).eviction, EVICTION_OTHER_TEMPLATE);
    settle(m);
    assert_int_equal(expect(m, EFFECT_GRANT).template, 1);
    assert_int_equal(machine_count(m, WORKER_IDLE), 1);
}

static void the_oldest_parked_worker_is_given_up_and_the_other_reclaimed(void **state)
{
    struct pool_machine *m = *state;
    start(m, 2, 2);
    uint64_t first = take(m, 1, NULL);
    uint64_t second = take(m, 2, NULL);
    SEND(m, .type = EVENT_PARK, .lease = 2);
    SEND(m, .type = EVENT_PARK, .lease = 1);
    acquire(m, 3, NULL);
    assert_int_equal(expect(m, EFFECT_RESET).worker, second);
    SEND(m, .type = EVENT_ACQUIRE, .lease = 4, .reclaim = 1);
    assert_int_equal(expect(m, EFFECT_GRANT).worker, first);
    assert_true(expect(m, EFFECT_GRANT).reclaimed);
}

static void held_leases_leave_two_workers_for_calls(void **state)
{
    struct pool_machine *m = *state;
    start(m, 3, 3);
    SEND(m, .type = EVENT_ACQUIRE, .lease = 1, .held = true);
    SEND(m, .type = EVENT_ACQUIRE, .lease = 2, .held = true);
    assert_int_equal(machine_queued(m), 1);
    take(m, 3, NULL);
    take(m, 4, NULL);
}

static void the_surplus_of_a_burst_goes_even_under_a_trickle(void **state)
{
    struct pool_machine *m = *state;
    start(m, 8, 8);
    EDIT(m, warm_pool_min, 1);
    for (uint64_t lease = 1; lease <= 30; lease++) {
        assert_int_equal(m->worker_count, 8);
        pass(m, COOLDOWN_MS / 30);
        take(m, lease, NULL);
        release(m, lease);
        settle(m);
    }
    assert_int_equal(m->worker_count, 1);
}

static void a_member_name_that_is_too_long_changes_nothing(void **state)
{
    struct pool_machine *m = *state;
    start(m, 1, 1);
    char name[POOL_MEMBER_MAX + 2] = {0};
    memset(name, 'x', POOL_MEMBER_MAX + 1);
    assert_int_equal(SEND(m, .type = EVENT_ACQUIRE, .lease = 1, .member = name), -1);
    take(m, 2, name + 1);
}

static int set_up(void **state)
{
    *state = calloc(1, sizeof(struct pool_machine));
    return *state ? 0 : -1;
}

static int tear_down(void **state)
{
    machine_free(*state);
    free(*state);
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(creates_start_together_up_to_their_bound),
        TEST(a_member_at_its_cap_holds_up_nobody),
        TEST(waiters_are_served_in_order_and_one_that_left_is_skipped),
        TEST(a_wait_runs_out_on_time_and_names_the_ceiling),
        TEST(a_wait_of_zero_takes_a_new_create_but_not_a_reset),
        TEST(a_shorter_queue_keeps_its_tickets_and_refuses_new_ones),
        TEST(a_lower_ceiling_retires_workers_as_they_come_back),
        TEST(an_ambiguous_create_counts_until_it_is_confirmed_gone),
        TEST(a_stray_is_deleted_and_counts_until_then),
        TEST(creates_that_keep_failing_back_off_and_then_refuse_the_waiter),
        TEST(a_reset_without_evidence_evicts),
        TEST(an_expired_worker_is_deleted_and_a_late_release_publishes_nothing),
        TEST(a_clock_that_jumps_back_neither_shortens_nor_lengthens_a_wait),
        TEST(a_new_revision_replaces_idle_workers_now_and_busy_ones_after),
        TEST(an_idle_worker_of_another_template_makes_way),
        TEST(the_oldest_parked_worker_is_given_up_and_the_other_reclaimed),
        TEST(held_leases_leave_two_workers_for_calls),
        TEST(the_surplus_of_a_burst_goes_even_under_a_trickle),
        TEST(a_member_name_that_is_too_long_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
