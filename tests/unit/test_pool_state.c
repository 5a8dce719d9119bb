/* The shared state in bytes, and the address of the server that holds it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/util.h"
#include "pool/shared/state.h"
#include "valkey/connection.h"

#define cleanup_state __attribute__((cleanup(shared_state_free)))

static void step(struct pool_machine *m, struct pool_event event)
{
    struct error err;
    event.replica = 7;
    assert_true(machine_step(m, &event, m->clock + 1, &err) >= 0);
}

/* One worker is leased, one parked and one being made, and a ticket waits at its member's cap. */
static void fill(struct shared_state *state, struct buf *bytes)
{
    struct error err;
    struct pool_machine *m = &state->machine;
    struct pool_policy policy = {1, 0, 3, 3, 0, 300, 3, 30, 8, 1};
    assert_int_equal(machine_init(m, &policy, 9000, "w", 1000, &err), 0);
    machine_share(m, &(struct pool_terms){9000, 4000, 100}, 50, false);
    step(m, (struct pool_event){.type = EVENT_TICK});
    step(m, (struct pool_event){
                .type = EVENT_INVENTORY, .inventory = m->inventory_asked, .outcome = OUTCOME_DONE});
    for (uint64_t i = 1; i <= 2; i++)
        step(m,
             (struct pool_event){
                 .type = EVENT_CREATED, .worker = i, .address = {"h:1"}, .outcome = OUTCOME_DONE});
    for (uint64_t i = 1; i <= 3; i++) {
        step(m, (struct pool_event){.type = EVENT_ACQUIRE, .lease = i, .member = "ann"});
        step(m, (struct pool_event){.type = EVENT_PARK, .lease = 1, .bytes = 60});
    }
    assert_int_equal(shared_state_encode(state, bytes, &err), 0);
}

static void a_state_that_is_read_back_goes_on_as_the_original_does(void **unused)
{
    (void)unused;
    struct error err;
    cleanup_state struct shared_state first = {0}, second = {0};
    cleanup_buf struct buf bytes = {0}, again = {0};
    fill(&first, &bytes);
    assert_int_equal(shared_state_decode(&second, bytes.data, bytes.length, &err), 0);
    assert_int_equal(second.machine.ticket_count, 1);
    assert_string_equal(second.machine.workers[0].address.text, "h:1");

    struct pool_event park = {.type = EVENT_PARK, .lease = 2, .bytes = 60};
    step(&first.machine, park);
    step(&second.machine, park);
    assert_int_equal(machine_count(&second.machine, WORKER_RESETTING), 1);
    assert_int_equal(shared_state_encode(&first, &bytes, &err), 0);
    assert_int_equal(shared_state_encode(&second, &again, &err), 0);
    assert_int_equal(bytes.length, again.length);
    assert_memory_equal(bytes.data, again.data, bytes.length);
}

static void damaged_bytes_are_refused_or_safe_to_step(void **unused)
{
    (void)unused;
    struct error err;
    cleanup_state struct shared_state original = {0}, read = {0};
    cleanup_buf struct buf bytes = {0};
    fill(&original, &bytes);
    for (size_t at = 0; at < bytes.length; at++) {
        assert_int_equal(shared_state_decode(&read, bytes.data, at, &err), -1);
        assert_int_equal(err.kind, ERROR_DAMAGED);
        for (int bit = 0; bit < 8; bit++) {
            ((unsigned char *)bytes.data)[at] ^= (unsigned char)(1 << bit);
            if (shared_state_decode(&read, bytes.data, bytes.length, &err) == 0) {
                step(&read.machine, (struct pool_event){.type = EVENT_RELEASE, .lease = 2});
                assert_true(read.machine.effect_count <= read.machine.effect_capacity);
            }
            ((unsigned char *)bytes.data)[at] ^= (unsigned char)(1 << bit);
        }
    }
    bytes.data[5]++;
    assert_int_equal(shared_state_decode(&read, bytes.data, bytes.length, &err), -1);
    assert_non_null(strstr(err.message, "newer Berth"));
}

static void an_address_has_a_login_a_host_a_port_and_a_database(void **unused)
{
    (void)unused;
    static const char *const cases[][2] = {
        {"redis://h", "||h|6379|0|0"},
        {"redis://:p@h:1/", "|p|h|1|0|0"},
        {"redis://p@h/3", "|p|h|6379|3|0"},
        {"rediss://u%20:a%2F:@b@[::1]:2/15", "u |a/:@b|::1|2|15|1"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct error err;
        struct valkey_address a;
        cleanup_buf struct buf seen = {0};
        assert_int_equal(valkey_address_parse(cases[i][0], &a, &err), 0);
        buf_printf(&seen, "%s|%s|%s|%d|%d|%d", buf_text(&a.user), buf_text(&a.password),
                   buf_text(&a.host), a.port, a.database, a.tls);
        assert_string_equal(buf_text(&seen), cases[i][1]);
        valkey_address_free(&a);
    }
}

static void a_bad_address_is_refused_without_being_quoted(void **unused)
{
    (void)unused;
    static const char *const urls[] = {
        "",
        "http://:secret@h",
        "redis://:secret@",
        "redis://:secret",
        "redis://u:secret",
        "redis://:secret%@h",
        "redis://:secret@h:0",
        "redis://:secret@h:65536",
        "redis://:secret@h/x",
        "redis://:secret@[::1",
        "redis://h?password=secret",
    };
    for (size_t i = 0; i < ARRAY_SIZE(urls); i++) {
        struct error err;
        struct valkey *valkey = NULL;
        assert_int_equal(valkey_open(urls[i], &valkey, &err), -1);
        assert_int_equal(err.kind, ERROR_INVALID);
        assert_non_null(strstr(err.message, "SANDBOX_REDIS_URL"));
        assert_null(strstr(err.message, "secret"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_state_that_is_read_back_goes_on_as_the_original_does),
        cmocka_unit_test(damaged_bytes_are_refused_or_safe_to_step),
        cmocka_unit_test(an_address_has_a_login_a_host_a_port_and_a_database),
        cmocka_unit_test(a_bad_address_is_refused_without_being_quoted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
