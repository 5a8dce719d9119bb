/* The JSON scanner, against examples and against jansson. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/json.h"
#include "base/json_scan.h"
#include "base/util.h"

#define BAD "\xef\xbf\xbd"

static struct span text(const char *string)
{
    return (struct span){string, strlen(string)};
}

static void only_one_whole_value_is_json(void **state)
{
    (void)state;
    static const char *const good[] = {"0", " -0.5e+3\n", "[ ]", "{\"\":{}}", "\"\\ud800\xff\""};
    static const char *const bad[] = {"",     " ",   "01",      "1.",      "-",      "1e",
                                      "[1,]", "[1}", "{\"a\"}", "{1:2}",   "\"\n\"", "\"\\x\"",
                                      "nul",  "1 2", "[",       "\"a\\\"", "NaN",    "\"\\u12g4\""};
    for (size_t i = 0; i < ARRAY_SIZE(good); i++)
        assert_true(json_scan(text(good[i])).length);
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_false(json_scan(text(bad[i])).length);
    assert_int_equal(json_scan_first(text(" [1] 2")).length, 3);
}

static void depth_is_bounded(void **state)
{
    (void)state;
    char nest[2 * (JSON_SCAN_MAX_DEPTH + 1)];
    memset(nest, '[', sizeof nest / 2);
    memset(nest + sizeof nest / 2, ']', sizeof nest / 2);
    assert_false(json_scan((struct span){nest, sizeof nest}).length);
    assert_true(json_scan((struct span){nest + 1, sizeof nest - 2}).length);
}

static void a_member_is_found_by_its_unescaped_name(void **state)
{
    (void)state;
    struct span object = text("{\"x\": {\"id\": 1}, \"i\": 2, \"idx\": 3, \"\\u0069d\": 4.5}");
    assert_memory_equal(json_scan_member(object, "id").data, "4.5", 3);
    assert_int_equal(json_scan_type(json_scan_member(object, "id")), SCAN_FLOAT);
    assert_int_equal(json_scan_type(json_scan_member(object, "i")), SCAN_INTEGER);
    assert_int_equal(json_scan_type(json_scan_member(json_scan_member(object, "y"), "z")),
                     SCAN_NONE);
}

static void surrogates_pair_up_or_are_replaced(void **state)
{
    (void)state;
    cleanup_buf struct buf out = {0};
    json_scan_unescape(&out, text("\"\\ud83d\\ude00\\ud83d\\u00e9\\ude00\\u20AC\xff\\ud83d\""));
    assert_string_equal(buf_text(&out),
                        "\xf0\x9f\x98\x80" BAD "\xc3\xa9" BAD "\xe2\x82\xac\xff" BAD);
}

static void any_bytes_come_back_from_being_escaped(void **state)
{
    (void)state;
    unsigned seed = 1;
    for (int round = 0; round < 5000; round++) {
        cleanup_buf struct buf raw = {0}, quoted = {0}, back = {0};
        for (int left = rand_r(&seed) % 80; left > 0; left--)
            buf_append(&raw, &(char){(char)rand_r(&seed)}, 1);
        json_scan_escape(&quoted, span_of(&raw));
        json_scan_unescape(&back, json_scan(span_of(&quoted)));
        assert_int_equal(back.length, raw.length);
        assert_memory_equal(buf_text(&back), buf_text(&raw), raw.length);
    }
}

static void damaged_documents_are_judged_as_jansson_judges_them(void **state)
{
    (void)state;
    static const char whole[] = "[{\"a long \\\"name\\\"\": [1, -2.5e3, true, null], \"b\": {}}, "
                                "\"\\u00e9\\n\\\\\", [[], false], 0]";
    static const char damage[] = "{}[]\",:\\ \n\x1f-+.eE01tu";
    unsigned seed = 1;
    for (int round = 0; round < 50000; round++) {
        /* On the heap and with no NUL, so that a sanitizer sees a read past the end. */
        size_t length = round % 8 ? strlen(whole) : 1 + (size_t)rand_r(&seed) % strlen(whole);
        cleanup_free char *data = memcpy(malloc(length), whole, length);
        for (int left = rand_r(&seed) % 3; left > 0; left--)
            data[(size_t)rand_r(&seed) % length] = damage[(size_t)rand_r(&seed) % strlen(damage)];

        json_error_t cause;
        cleanup_json json_t *tree =
            json_loadb(data, length, JSON_DECODE_ANY | JSON_ALLOW_NUL, &cause);
        if (!tree && json_error_code(&cause) == json_error_numeric_overflow)
            continue;
        struct span all = {data, length}, item;
        assert_int_equal(json_scan(all).length > 0, tree != NULL);
        struct json_walk walk = json_walk_of(all);
        size_t count = 0;
        while (json_walk_next(&walk, NULL, &item))
            count++;
        assert_int_equal(walk.done, walk.closer && json_scan_first(all).length);
        if (json_is_array(tree))
            assert_int_equal(count, json_array_size(tree));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_one_whole_value_is_json),
        cmocka_unit_test(depth_is_bounded),
        cmocka_unit_test(a_member_is_found_by_its_unescaped_name),
        cmocka_unit_test(surrogates_pair_up_or_are_replaced),
        cmocka_unit_test(any_bytes_come_back_from_being_escaped),
        cmocka_unit_test(damaged_documents_are_judged_as_jansson_judges_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
