/* Times from object stores, from the e2b provider and in queries. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/timestamp.h"
#include "base/util.h"

static void a_time_is_read_to_the_millisecond_in_its_zone(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        int64_t ms;
    } cases[] = {
        {"1970-01-01T00:00:00Z", 0},
        {"1969-12-31T23:59:59.999Z", -1},
        {"1970-01-01T00:01:00.5Z", 60500},
        {"1970-01-01T00:01:00.123999999999999999999999Z", 60123},
        {"1970-01-01T02:01:00+02:00", 60000},
        {"1970-01-01T02:01:00+0200", 60000},
        {"1970-01-01T02:01:00+02", 60000},
        {"1970-01-01T00:00:00-00:30", 1800000},
        {"2016-12-31T23:59:60Z", 1483228800000},
        {"2024-02-29T00:00:00Z", 1709164800000},
        {"9999-12-31T23:59:59Z", 253402300799000},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_int_equal(timestamp_parse(cases[i].text, NULL), cases[i].ms);
}

static void a_time_needs_all_its_parts(void **state)
{
    (void)state;
    static const char *const bad[] = {"",
                                      "1",
                                      "1970-01-01",
                                      "1970-01-01T00:00Z",
                                      "1970-01-01T00:00:00",
                                      "1970-01-01T00:00:00.5",
                                      "1970-13-01T00:00:00Z",
                                      "1970-01-01T24:00:00Z",
                                      "1970-01-01T00:00:00+1"};
    const char *rest;
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        assert_int_equal(timestamp_parse(bad[i], NULL), TIMESTAMP_INVALID);
        assert_int_equal(timestamp_parse(bad[i], &rest), TIMESTAMP_INVALID);
    }
}

static void text_may_follow_only_for_a_caller_that_asks_for_it(void **state)
{
    (void)state;
    static const char text[] = "1970-01-01T00:00:01Z[UTC]";
    const char *rest = NULL;
    assert_int_equal(timestamp_parse(text, NULL), TIMESTAMP_INVALID);
    assert_int_equal(timestamp_parse(text, &rest), 1000);
    assert_string_equal(rest, "[UTC]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_time_is_read_to_the_millisecond_in_its_zone),
        cmocka_unit_test(a_time_needs_all_its_parts),
        cmocka_unit_test(text_may_follow_only_for_a_caller_that_asks_for_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
