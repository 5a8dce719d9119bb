/* The order of a shared controller's requests, while a create is slow. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "controller/gate.h"

static int set_up(void **state)
{
    struct error err;
    return gate_open((struct gate **)state, &err);
}

static int tear_down(void **state)
{
    gate_close(*state);
    return 0;
}

static int enter_now(struct gate *gate, struct gate_pass *pass, struct error *err)
{
    char stamp[API_STAMP_SIZE];
    gate_stamp(gate, stamp);
    return gate_enter(gate, pass, stamp, err);
}

static void a_create_is_listed_and_holds_its_name_until_it_leaves(void **state)
{
    struct gate *gate = *state;
    struct error err;
    struct gate_pass create = {.name = "a", .creating = true};
    struct gate_pass second = create;
    struct gate_pass removal = {.name = "a"};
    assert_int_equal(enter_now(gate, &create, &err), 1);
    assert_int_equal(enter_now(gate, &second, &err), -1);
    assert_int_equal(err.kind, ERROR_CONFLICT);
    assert_int_equal(enter_now(gate, &removal, &err), 1);
    assert_true(removal.behind);

    cleanup_buf struct buf names = {0};
    gate_list(gate, &names);
    gate_leave(gate, &create);
    gate_await_turn(gate, &removal);
    gate_list(gate, &names);
    assert_int_equal(names.length, sizeof "a");
    assert_string_equal(names.data, "a");
    gate_leave(gate, &removal);
}

static void requests_for_other_names_do_not_spoil_a_stamp(void **state)
{
    struct gate *gate = *state;
    struct error err;
    char stamp[API_STAMP_SIZE];
    gate_stamp(gate, stamp);
    struct gate_pass passes[] = {
        {.name = "a", .creating = true}, {.name = "b"}, {.name = "c", .creating = true}};
    for (int i = 0; i < 3; i++) {
        assert_int_equal(gate_enter(gate, &passes[i], stamp, &err), 1);
        assert_false(passes[i].behind);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_create_is_listed_and_holds_its_name_until_it_leaves,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(requests_for_other_names_do_not_spoil_a_stamp, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
