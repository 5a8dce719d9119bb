/* Checking and repairing UTF-8. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/utf8.h"
#include "base/util.h"

#define BAD "\xef\xbf\xbd"

static void each_maximal_bad_part_becomes_one_replacement(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", ""},
        {"\x7f\xc2\x80\xed\x9f\xbf\xf4\x8f\xbf\xbf", "\x7f\xc2\x80\xed\x9f\xbf\xf4\x8f\xbf\xbf"},
        {"\x80z", BAD "z"},
        {"\xc0\xaf", BAD BAD},                 /* overlong */
        {"\xe0\x9f\xbf", BAD BAD BAD},         /* overlong */
        {"\xf0\x8f\xbf\xbf", BAD BAD BAD BAD}, /* overlong */
        {"\xed\xa0\x80", BAD BAD BAD},         /* a surrogate */
        {"\xf4\x90\x80\x80", BAD BAD BAD BAD}, /* past U+10FFFF */
        {"\xf0\x9f\x98z\xe2\x82", BAD "z" BAD},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        cleanup_buf struct buf out = {0};
        utf8_repair(&out, cases[i][0], strlen(cases[i][0]));
        assert_string_equal(buf_text(&out), cases[i][1]);
    }
}

static void the_valid_prefix_goes_past_nul_and_ends_before_half_a_character(void **state)
{
    (void)state;
    assert_int_equal(utf8_valid_prefix("z\0\xc3\xa9\xc3", 5), 4);
}

static void only_what_could_be_completed_is_unfinished(void **state)
{
    (void)state;
    assert_int_equal(utf8_unfinished("z\xc3", 2), 1);
    assert_int_equal(utf8_unfinished("\xf0\x9f\x98", 3), 3);
    assert_int_equal(utf8_unfinished("\xc3\xa9", 2), 0);
    assert_int_equal(utf8_unfinished("\xed\xa0", 2), 0);
    assert_int_equal(utf8_unfinished("\x80\x80\x80", 3), 0);
    assert_int_equal(utf8_unfinished("", 0), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_maximal_bad_part_becomes_one_replacement),
        cmocka_unit_test(the_valid_prefix_goes_past_nul_and_ends_before_half_a_character),
        cmocka_unit_test(only_what_could_be_completed_is_unfinished),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
