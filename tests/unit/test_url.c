/* The URLs in settings. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/util.h"
#include "http/url.h"

static void a_url_needs_our_scheme_and_a_host(void **state)
{
    (void)state;
    static const char *const bad[] = {"",        "a.test:80",   "ftp://a.test",
                                      "http://", "https:///v1", "http://:80"};
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_null(url_authority(bad[i]));
    assert_string_equal(url_authority("https://[::1]:80/x"), "[::1]:80/x");
}

static void loopback_is_told_by_the_whole_host(void **state)
{
    (void)state;
    static const char *const near[] = {"http://localhost",           "https://localhost/",
                                       "http://[::1]:7710",          "http://127.0.0.1:7710",
                                       "http://127.0.0.2",           "HTTP://LocalHost?a=b",
                                       "http://me:pw@localhost/mcp", "https://49983-a.localhost"};
    static const char *const far[] = {"",
                                      "http://localhost.test",
                                      "http://127.a.test:80",
                                      "http://[::10]:80",
                                      "http://192.0.2.1:80",
                                      "http://localhost:pw@a.test/",
                                      "http://notlocalhost"};
    for (size_t i = 0; i < ARRAY_SIZE(near); i++)
        assert_true(url_is_loopback(near[i]));
    for (size_t i = 0; i < ARRAY_SIZE(far); i++)
        assert_false(url_is_loopback(far[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_url_needs_our_scheme_and_a_host),
        cmocka_unit_test(loopback_is_told_by_the_whole_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
