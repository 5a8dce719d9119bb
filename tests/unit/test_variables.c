/* The environment variables in requests. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <string.h>

#include "base/util.h"
#include "base/variables.h"

static int check(const char *text, struct error *err)
{
    cleanup_json json_t *variables = json_loads(text, JSON_ALLOW_NUL, NULL);
    assert_non_null(variables);
    return variables_check(variables, "envs", err);
}

static void whatever_execve_takes_is_accepted(void **state)
{
    (void)state;
    struct error err;
    assert_int_equal(variables_check(NULL, "envs", &err), 0);
    assert_int_equal(check("{}", &err), 0);
    assert_int_equal(check("{\"A\": \"\", \"1 a.b-é\": \"x=y\\n\"}", &err), 0);
}

static void a_refusal_names_the_field_and_the_variable_but_not_the_value(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{\"\": \"secret\"}", "\"\" cannot name"},
        {"{\"A\": \"\", \"B=C\": \"secret\"}", "\"B=C\" cannot name"},
        {"{\"A\": \"secret\\u0000\"}", "A must be a string"},
        {"{\"A\": [\"secret\"]}", "A must be a string"},
        {"{\"A\": null}", "A must be a string"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct error err;
        assert_int_equal(check(cases[i][0], &err), -1);
        assert_int_equal(err.kind, ERROR_INVALID);
        assert_non_null(strstr(err.message, "\"envs\""));
        assert_non_null(strstr(err.message, cases[i][1]));
        assert_null(strstr(err.message, "secret"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(whatever_execve_takes_is_accepted),
        cmocka_unit_test(a_refusal_names_the_field_and_the_variable_but_not_the_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
