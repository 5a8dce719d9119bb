/* Our quick encoders, against the libraries whose work they do. */
#include <openssl/evp.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/base64.h"
#include "base/utf8.h"
#include "base/util.h"

static void check_json(const json_t *value)
{
    cleanup_free char *expected =
        json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    cleanup_buf struct buf text = {0};
    json_append(&text, value);
    assert_int_equal(text.failed, !expected);
    if (expected)
        assert_string_equal(text.data, expected);
}

static void any_byte_anywhere_in_a_string_is_written_or_refused_as_by_jansson(void **state)
{
    (void)state;
    char text[70];
    for (int byte = 0; byte < 256; byte++) {
        for (size_t at = 0; at < sizeof text; at++) {
            memset(text, 'x', sizeof text);
            text[at] = (char)byte;
            cleanup_json json_t *string = json_stringn_nocheck(text, sizeof text);
            check_json(string);
            assert_int_equal(utf8_valid_prefix(text, sizeof text), byte < 0x80 ? sizeof text : at);
        }
    }
}

static void long_strings_of_any_mixture_are_written_as_by_jansson(void **state)
{
    (void)state;
    static const char *const pieces[] = {
        "\x01", "\n", "\"", "\\", "/", "é", "€", "😀", "a run of plain text, longer than a block"};
    unsigned seed = 1;
    for (size_t kinds = 1; kinds <= ARRAY_SIZE(pieces); kinds++) {
        cleanup_buf struct buf text = {0};
        while (text.length < 40000)
            buf_puts(&text, pieces[(size_t)rand_r(&seed) % kinds]);
        cleanup_json json_t *string = json_stringn(text.data, text.length);
        assert_non_null(string);
        check_json(string);
    }
}

static void nested_values_are_written_as_by_jansson(void **state)
{
    (void)state;
    cleanup_json json_t *value =
        json_loads("{\"z\": [[], {}, \"\", [0.1, 1e300, -9223372036854775808]], \"\": null,"
                   " \"a\\n\\\"\": {\"t\": true, \"f\": false}}",
                   0, NULL);
    assert_non_null(value);
    check_json(value);
    check_json(NULL);
}

static void base64_of_any_length_is_that_of_openssl(void **state)
{
    (void)state;
    unsigned seed = 1;
    for (size_t length = 0; length < 300; length++) {
        /* Of just that size, so that a sanitizer sees a read past its end. */
        cleanup_free unsigned char *data = malloc(MAX(length, 1));
        for (size_t i = 0; i < length; i++)
            data[i] = (unsigned char)rand_r(&seed);
        unsigned char expected[402] = ">";
        EVP_EncodeBlock(expected + 1, data, (int)length);
        cleanup_buf struct buf text = {0};
        buf_puts(&text, ">");
        base64_append(&text, data, length);
        assert_int_equal(text.length, strlen((char *)expected));
        assert_string_equal(text.data, (char *)expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_byte_anywhere_in_a_string_is_written_or_refused_as_by_jansson),
        cmocka_unit_test(long_strings_of_any_mixture_are_written_as_by_jansson),
        cmocka_unit_test(nested_values_are_written_as_by_jansson),
        cmocka_unit_test(base64_of_any_length_is_that_of_openssl),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
