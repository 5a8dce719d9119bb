/* Frame headers. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/util.h"
#include "wire/frame.h"

static void a_header_is_little_endian_and_reads_back(void **state)
{
    (void)state;
    uint8_t bytes[FRAME_HEADER_BYTES];
    struct frame_header header;
    struct error err;
    frame_encode(&(struct frame_header){FRAME_MAX_BYTES, 0xf1020304, 200, FRAME_MORE}, bytes);
    assert_memory_equal(bytes, "\0\0\1\0\4\3\2\xf1\xc8\1\0\0", sizeof bytes);
    assert_int_equal(frame_decode(bytes, &header, &err), 0);
    assert_int_equal(header.length, FRAME_MAX_BYTES);
    assert_int_equal(header.stream, 0xf1020304);
    assert_int_equal(header.type, 200);
    assert_int_equal(header.flags, FRAME_MORE);

    bytes[11] = 1;
    assert_int_equal(frame_decode(bytes, &header, &err), -1);
}

static void a_header_that_no_valid_frame_has_is_refused(void **state)
{
    (void)state;
    static const struct frame_header bad[] = {
        {FRAME_MAX_BYTES + 1, 1, FRAME_FIRST_MESSAGE, 0},
        {0, 0, FRAME_FIRST_MESSAGE, 0},
        {0, 1, FRAME_FIRST_MESSAGE, FRAME_MORE},
        {1, 1, FRAME_FIRST_MESSAGE, 2},
        {0, 1, FRAME_FIRST_MESSAGE - 1, 0},
        {4, 1, FRAME_HELLO, 0},
        {0, 0, FRAME_HELLO, 0},
        {3, 1, FRAME_CREDIT, 0},
        {1, 1, FRAME_OPEN, 0},
        {0, 1, FRAME_CLOSE, FRAME_MORE},
    };
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        uint8_t bytes[FRAME_HEADER_BYTES];
        struct frame_header header;
        struct error err;
        frame_encode(&bad[i], bytes);
        assert_int_equal(frame_decode(bytes, &header, &err), -1);
        assert_int_equal(err.kind, ERROR_LOST);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_header_is_little_endian_and_reads_back),
        cmocka_unit_test(a_header_that_no_valid_frame_has_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
