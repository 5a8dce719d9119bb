/* Output that arrives in pieces, and cuts. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/utf8.h"
#include "base/util.h"
#include "sandbox/text_stream.h"

#define MARK "[... 9 bytes cut (SANDBOX_CELL_OUTPUT_BYTES) ...]\n"

/* Bit n of `breaks` ends a piece after byte n. */
static void check_pieces(const char *bytes, size_t length, unsigned breaks)
{
    cleanup_buf struct buf whole = {0};
    cleanup_buf struct buf out = {0};
    struct text_stream stream = {0};
    for (size_t start = 0, end = 1; end <= length; end++) {
        if (end < length && !(breaks >> (end - 1) & 1))
            continue;
        text_stream_add(&stream, bytes + start, end - start, &out);
        assert_int_equal(utf8_valid_prefix(buf_text(&out), out.length), out.length);
        start = end;
    }
    text_stream_end(&stream, &out);
    utf8_repair(&whole, bytes, length);
    assert_string_equal(buf_text(&out), buf_text(&whole));
}

static void where_the_pieces_end_makes_no_difference(void **state)
{
    (void)state;
    static const char kinds[8] = "z\x80\x90\xa0\xc3\xed\xf0\xff";
    char bytes[5];
    for (unsigned pick = 0; pick < 1U << 3 * sizeof bytes; pick++) {
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = kinds[pick >> 3 * i & 7];
        for (unsigned breaks = 0; breaks < 1U << (sizeof bytes - 1); breaks++)
            check_pieces(bytes, sizeof bytes, breaks);
    }
}

static void a_cut_has_its_own_line_and_takes_the_characters_that_it_splits(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"x\n", "z", "x\n" MARK "z"},
        {"x", "z", "x\n" MARK "z"},
        {"x\xf0\x9f", "\x9f\x98\x80z", "x\n" MARK "z"},
        {"", "\x80\x80\x80\x80", MARK "\xef\xbf\xbd"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        cleanup_buf struct buf out = {0};
        struct text_stream stream = {0};
        text_stream_add(&stream, cases[i][0], strlen(cases[i][0]), &out);
        text_stream_cut(&stream, 9, &out);
        for (const char *byte = cases[i][1]; *byte; byte++)
            text_stream_add(&stream, byte, 1, &out);
        text_stream_end(&stream, &out);
        assert_string_equal(buf_text(&out), cases[i][2]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(where_the_pieces_end_makes_no_difference),
        cmocka_unit_test(a_cut_has_its_own_line_and_takes_the_characters_that_it_splits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
