/* Threads that work in rounds. A wait that is not ended lasts a day, and so fails its test. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <semaphore.h>

#include "base/periodic.h"

#define DAY_MS 86400000

struct worker {
    struct periodic periodic;
    int64_t interval_ms;
    int rounds;
    sem_t round_done;
};

static void *work(void *argument)
{
    struct worker *worker = argument;
    while (periodic_wait(&worker->periodic, worker->interval_ms)) {
        worker->rounds++;
        sem_post(&worker->round_done);
    }
    return NULL;
}

static void start(struct worker *worker)
{
    struct error err;
    sem_init(&worker->round_done, 0, 0);
    assert_int_equal(periodic_start(&worker->periodic, work, worker, &err), 0);
}

static void rounds_go_on_until_it_is_stopped(void **state)
{
    (void)state;
    struct worker worker = {.interval_ms = 1};
    start(&worker);
    for (int i = 0; i < 3; i++)
        sem_wait(&worker.round_done);
    assert_false(periodic_is_stopping(&worker.periodic));
    periodic_stop(&worker.periodic);
    assert_true(worker.rounds >= 3);
}

static void each_wake_is_one_round_even_if_it_comes_before_the_wait(void **state)
{
    (void)state;
    struct worker worker = {.interval_ms = DAY_MS};
    periodic_wake(&worker.periodic);
    start(&worker);
    sem_wait(&worker.round_done);
    for (int i = 0; i < 20; i++) {
        periodic_wake(&worker.periodic);
        sem_wait(&worker.round_done);
    }
    periodic_stop(&worker.periodic);
    assert_int_equal(worker.rounds, 21);
}

static void one_that_never_started_can_be_stopped_and_twice(void **state)
{
    (void)state;
    struct periodic periodic = {0};
    periodic_stop(&periodic);
    periodic_stop(&periodic);
    assert_true(periodic_is_stopping(&periodic));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rounds_go_on_until_it_is_stopped),
        cmocka_unit_test(each_wake_is_one_round_even_if_it_comes_before_the_wait),
        cmocka_unit_test(one_that_never_started_can_be_stopped_and_twice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
