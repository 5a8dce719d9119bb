/* Past the limits that would take many processes or requests to reach from outside. */
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/io.h"
#include "base/log_sink.h"
#include "base/util.h"
#include "pool/machine.h"

#define STEP(...) machine_step(&m, &(struct pool_event){__VA_ARGS__}, m.clock + 1, &err)

static struct pool_machine m;
static struct error err;

static int start(void **state)
{
    (void)state;
    struct pool_policy policy = {.version = 1,
                                 .pool_max_allocated = 1,
                                 .max_concurrent_creates = 1,
                                 .acquire_wait_seconds = 30,
                                 .acquire_queue_max = 256,
                                 .max_concurrent_per_member = 2};
    return machine_init(&m, &policy, 900000, "w", 0, &err);
}

static int stop(void **state)
{
    (void)state;
    machine_free(&m);
    return 0;
}

static void a_template_too_many_is_refused_until_one_is_unused(void **state)
{
    (void)state;
    for (uint64_t i = 1; i < POOL_TEMPLATES_MAX; i++) {
        char name[24];
        snprintf(name, sizeof name, "t%d", (int)i);
        assert_int_equal(STEP(.type = EVENT_TEMPLATE, .template = name), 1);
        assert_int_equal(STEP(.type = EVENT_ACQUIRE, .lease = i, .template = name), 1);
    }
    assert_int_equal(STEP(.type = EVENT_TEMPLATE, .template = "last"), -1);
    assert_int_equal(err.kind, ERROR_BUSY);
    assert_non_null(strstr(err.message, "at most 32 templates"));
    STEP(.type = EVENT_RELEASE, .lease = POOL_TEMPLATES_MAX - 1);
    assert_int_equal(STEP(.type = EVENT_TEMPLATE, .template = "last"), 1);
}

static void a_replica_too_many_takes_the_place_of_the_one_silent_longest(void **state)
{
    (void)state;
    machine_share(&m, &(struct pool_terms){.lease_ttl_ms = 900000, .replica_ttl_ms = 15000}, 0,
                  false);
    for (uint64_t id = 1; id <= POOL_REPLICAS_MAX; id++)
        STEP(.type = EVENT_TICK, .replica = id);
    STEP(.type = EVENT_TICK, .replica = 1);
    STEP(.type = EVENT_TICK, .replica = POOL_REPLICAS_MAX + 1);
    assert_int_equal(m.replica_count, POOL_REPLICAS_MAX);
    for (uint64_t id = 1; id <= POOL_REPLICAS_MAX + 1; id++)
        assert_int_equal(machine_find_replica(&m, id) == m.replica_count, id == 2);
}

/* Says on `done` when it has logged all, and then lives until it is killed. */
static _Noreturn void flood_log(int log, int done, size_t bytes)
{
    dup2(log, STDERR_FILENO);
    log_sink_never_stall();
    log_sink_start();
    for (size_t logged = 0; logged < bytes; logged += KIB) {
        cleanup_buf struct buf line = {0};
        buf_printf(&line, "%01023d", 0);
        log_sink_put(&line, true);
    }
    io_write_all(done, "", 1, &err);
    for (;;)
        pause();
}

static void audit_lines_for_a_stalled_reader_are_bounded_too(void **state)
{
    (void)state;
    int log[2];
    int done[2];
    assert_int_equal(pipe(log), 0);
    assert_int_equal(pipe(done), 0);
    /* One queue may be on its way out while the next fills, so this is more than two. */
    pid_t child = fork();
    if (child == 0)
        flood_log(log[1], done[1], 20 * MIB);
    close(log[1]);
    close(done[1]);
    char line[2 * KIB];
    assert_int_equal(read(done[0], line, 1), 1);

    FILE *reader = fdopen(log[0], "r");
    size_t kept = 0;
    long dropped = 0;
    while (reader && kept + (size_t)dropped < 20 * KIB && fgets(line, sizeof line, reader)) {
        const char *count = strstr(line, "audit_lines=");
        dropped += count ? strtol(strchr(count, '=') + 1, NULL, 10) : 0;
        kept += !count;
    }
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_true(reader && fclose(reader) == 0 && close(done[0]) == 0);
    assert_in_range(kept, 8 * KIB, 16 * KIB);
    assert_int_equal(kept + (size_t)dropped, 20 * KIB);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)
    const struct CMUnitTest tests[] = {
        TEST(a_template_too_many_is_refused_until_one_is_unused),
        TEST(a_replica_too_many_takes_the_place_of_the_one_silent_longest),
        cmocka_unit_test(audit_lines_for_a_stalled_reader_are_bounded_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
