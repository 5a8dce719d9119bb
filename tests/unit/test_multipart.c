/* The multipart reader: known forms, and seeded random ones in random pieces. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/util.h"
#include "server/e2b/files/multipart.h"

#define TYPE "multipart/form-data; boundary=edge"
#define FORM(parameters) "--edge\r\nContent-Disposition: form-data; " parameters "\r\n\r\n"
#define CLOSE "\r\n--edge--"
#define ROUNDS 3000

/* The sink writes down each part as <NAME|FILENAME>DATA$, and `parse` a failure as !MESSAGE. */
static int note_begin(void *log, const char *name, const char *filename, struct error *err)
{
    buf_printf(log, "<%s|%s>", name, filename);
    return buf_check(log, err);
}

static int note_data(void *log, const char *data, size_t size, struct error *err)
{
    buf_append(log, data, size);
    return buf_check(log, err);
}

static int note_end(void *log, struct error *err)
{
    return note_data(log, "$", 1, err);
}

static size_t below(unsigned *seed, size_t bound)
{
    return bound ? (size_t)rand_r(seed) % bound : 0;
}

/* In one piece if `seed` is NULL. */
static void parse(const char *type, const struct buf *body, unsigned *seed, struct buf *log)
{
    struct error err;
    cleanup_multipart struct multipart parser = {0};
    const struct multipart_sink sink = {note_begin, note_data, note_end, log};
    const size_t largest = seed ? 1 + below(seed, 40) : 0;
    int result = multipart_start(&parser, type, &sink, &err);
    for (size_t at = 0, size; result == 0 && at < body->length; at += size) {
        size = seed ? below(seed, largest + 1) : body->length;
        size = MIN(size, body->length - at);
        result = multipart_feed(&parser, body->data + at, size, &err);
        assert_true(result < 0 || parser.pending.length <= MULTIPART_HEAD_MAX_BYTES);
    }
    if (result < 0 || multipart_finish(&parser, &err) < 0)
        buf_printf(log, "!%s", err.message);
}

static void assert_parses_as(const char *type, const struct buf *body, unsigned *seed,
                             const struct buf *expected)
{
    cleanup_buf struct buf log = {0};
    parse(type, body, seed, &log);
    if (log.length != expected->length ||
        memcmp(buf_text(&log), buf_text(expected), log.length) != 0)
        fail_msg("%s\ngave %s\nand not %s", buf_text(body), buf_text(&log), buf_text(expected));
}

static void check(const char *type, const char *text, const char *wanted)
{
    cleanup_buf struct buf body = {0};
    cleanup_buf struct buf expected = {0};
    buf_puts(&body, text);
    buf_puts(&expected, wanted);
    assert_parses_as(type, &body, NULL, &expected);
    for (unsigned seed = 1, i = 0; i < 10; i++)
        assert_parses_as(type, &body, &seed, &expected);
}

static void filenames_are_read_as_each_client_writes_them(void **state)
{
    (void)state;
    check(TYPE, FORM("name=\"file\"; filename=\"/a b/é;x=y\"") "1" CLOSE, "<file|/a b/é;x=y>1$");
    check(TYPE, FORM("filename=\"; name=no\"; NAME=file") CLOSE, "<file|; name=no>$");
    check(TYPE, FORM("name=f; filename=\"%22a%0A%20\\b\"") CLOSE, "<f|\"a\n%20\\b>$");
    check(TYPE, FORM("name=f; filename=\"\\\"a\\\\\"") CLOSE, "<f|\"a\\>$");
    check(TYPE, FORM("name=f; filename=e; filename*=utf-8''%C3%A9") CLOSE, "<f|é>$");
}

static void what_surrounds_the_parts_is_passed_over(void **state)
{
    (void)state;
    check("multipart/form-data; charset=utf-8; Boundary=\"a b\"",
          "before\r\n--a b \t\r\ncontent-disposition:form-data;name=n\r\nX: y\r\n\r\n1"
          "\r\n--a b\r\n\r\n2\r\n--a b--\r\nafter\r\n--a b\r\n",
          "<n|>1$<|>2$");
}

static void a_bad_form_is_refused_and_its_part_never_ends(void **state)
{
    (void)state;
    check("multipart/form-data", "", "!Content-Type needs a boundary of 1 to 200 bytes");
    check(TYPE, FORM("name=f") "1\r\n--edge",
          "<f|>1!the multipart body ends before its last boundary");
    check(TYPE, FORM("filename*=latin1''a") CLOSE, "!a part's filename* must be in UTF-8");
    check(TYPE, FORM("name=f\r\nContent-Transfer-Encoding: base64") CLOSE,
          "!a part is encoded as base64; send its bytes");

    cleanup_buf struct buf endless = {0};
    buf_printf(&endless, FORM("name=\"%*s\"") CLOSE, (int)MULTIPART_HEAD_MAX_BYTES, "");
    check(TYPE, endless.data, "!a part's headers are longer than 16384 bytes");
}

/* Data that keeps coming close to a delimiter. */
static void make_data(unsigned *seed, struct buf *data)
{
    static const char *const bits[] = {"\r", "\n",     "\r\n\r\n",   "x--edge",     "-",
                                       "x",  "\r\n--", "\r\n--edg!", "\r\n--edgex", "\r\n--edge-x"};
    for (size_t count = below(seed, 12); count; count--) {
        const char *bit = bits[below(seed, ARRAY_SIZE(bits))];
        buf_append(data, bit, strlen(bit) + !below(seed, 8)); /* at times with its NUL */
    }
}

static void make_form(unsigned *seed, struct buf *body, struct buf *expected)
{
    for (size_t part = 1 + below(seed, 4); part; part--) {
        cleanup_buf struct buf data = {0};
        make_data(seed, &data);
        buf_printf(body, FORM("name=file; filename=\"%zu\""), part);
        buf_append(body, buf_text(&data), data.length);
        buf_puts(body, part > 1 ? "\r\n" : CLOSE);
        buf_printf(expected, "<file|%zu>", part);
        buf_append(expected, buf_text(&data), data.length);
        buf_puts(expected, "$");
    }
}

static void any_split_of_a_form_gives_the_parts_that_went_in(void **state)
{
    (void)state;
    for (unsigned seed = 1, round = 0; round < ROUNDS; round++) {
        cleanup_buf struct buf body = {0};
        cleanup_buf struct buf expected = {0};
        make_form(&seed, &body, &expected);
        assert_parses_as(TYPE, &body, &seed, &expected);
    }
}

static void any_split_of_a_damaged_form_gives_the_same_as_the_whole(void **state)
{
    (void)state;
    for (unsigned seed = 2, round = 0; round < ROUNDS; round++) {
        cleanup_buf struct buf body = {0};
        cleanup_buf struct buf whole = {0};
        make_form(&seed, &body, &whole);
        for (size_t count = 1 + below(&seed, 4); count && body.data; count--)
            body.data[below(&seed, body.length)] = "\r\n-\";=\\ "[below(&seed, 9)];
        if (below(&seed, 2))
            buf_truncate(&body, below(&seed, body.length));
        buf_truncate(&whole, 0);
        parse(TYPE, &body, NULL, &whole);
        assert_parses_as(TYPE, &body, &seed, &whole);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(filenames_are_read_as_each_client_writes_them),
        cmocka_unit_test(what_surrounds_the_parts_is_passed_over),
        cmocka_unit_test(a_bad_form_is_refused_and_its_part_never_ends),
        cmocka_unit_test(any_split_of_a_form_gives_the_parts_that_went_in),
        cmocka_unit_test(any_split_of_a_damaged_form_gives_the_same_as_the_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
