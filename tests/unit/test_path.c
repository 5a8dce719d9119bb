/* Callers' paths. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/util.h"
#include "sandbox/path.h"

static void check_refused(const char *path)
{
    cleanup_buf struct buf out = {0};
    struct error err;
    assert_int_equal(sandbox_path_clean(path, &out, &err), -1);
    assert_int_equal(err.kind, ERROR_INVALID);
}

static void each_place_has_one_spelling(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"a", "a"},          {"./a//b/./", "a/b"},   {"./", "."},
        {"/home/user", "."}, {"/home/user//a", "a"}, {"..a/b../...", "..a/b../..."},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        cleanup_buf struct buf out = {0};
        struct error err;
        assert_int_equal(sandbox_path_clean(cases[i][0], &out, &err), 0);
        assert_string_equal(buf_text(&out), cases[i][1]);
    }
}

static void no_path_leads_out_of_the_home_folder(void **state)
{
    (void)state;
    static const char *const cases[] = {"", "/", "..", "a/../b", "/home/user/..", "/home/user2/a"};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        check_refused(cases[i]);
}

static void a_name_or_path_that_linux_would_refuse_is_refused(void **state)
{
    (void)state;
    cleanup_buf struct buf path = {0};
    cleanup_buf struct buf out = {0};
    struct error err;
    buf_printf(&path, "%0256d", 0);
    check_refused(buf_text(&path));

    buf_truncate(&path, 255);
    while (path.length < SANDBOX_PATH_MAX)
        buf_puts(&path, "/a");
    assert_int_equal(sandbox_path_clean(buf_text(&path), &out, &err), 0);
    buf_puts(&path, "a");
    check_refused(buf_text(&path));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_place_has_one_spelling),
        cmocka_unit_test(no_path_leads_out_of_the_home_folder),
        cmocka_unit_test(a_name_or_path_that_linux_would_refuse_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
