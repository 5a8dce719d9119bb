/* Decoders of bytes and text. What they accept comes back the same from our own encoder. */
#define ZLIB_CONST
#include <zlib.h>

#include "base/base64.h"
#include "base/percent.h"
#include "base/util.h"
#include "fuzz.h"
#include "sandbox/path.h"
#include "sandbox/text_stream.h"
#include "server/e2b/files/gzip.h"

#define EXPANDED_MAX_BYTES ((size_t)200000)

static void check_percent(struct span input)
{
    struct error err;
    cleanup_buf struct buf plain = {0}, encoded = {0}, again = {0};
    if (percent_decode(&plain, input.data, input.length, &err) < 0 ||
        memchr(input.data, '\0', input.length))
        return;
    REQUIRE(plain.length <= input.length && strlen(buf_text(&plain)) == plain.length);
    percent_encode(&encoded, buf_text(&plain), "");
    REQUIRE(percent_decode(&again, buf_text(&encoded), encoded.length, &err) == 0);
    REQUIRE(span_equal(span_of(&plain), span_of(&again)));
}

static void check_base64(struct span input)
{
    struct error err;
    cleanup_buf struct buf decoded = {0}, again = {0};
    cleanup_json json_t *given = json_stringn_nocheck(input.data, input.length);
    cleanup_json json_t *encoded = base64_encode(input.data, input.length);
    REQUIRE(base64_decode(given, &decoded, &err) < 0 || decoded.length <= input.length);
    REQUIRE(base64_decode(encoded, &again, &err) == 0 && span_equal(input, span_of(&again)));
}

static void check_path(const char *path)
{
    struct error err;
    cleanup_buf struct buf clean = {0}, framed = {0}, again = {0};
    if (sandbox_path_clean(path, &clean, &err) < 0)
        return;
    buf_printf(&framed, "/%s/", buf_text(&clean));
    REQUIRE(!strstr(framed.data, "/../") && !strstr(framed.data, "//"));
    REQUIRE(sandbox_path_clean(buf_text(&clean), &again, &err) == 0);
    REQUIRE(span_equal(span_of(&clean), span_of(&again)));
}

static void read_output(struct pieces *pieces, struct buf *log)
{
    struct text_stream stream = {0};
    for (struct span piece; pieces_next(pieces, &piece);)
        text_stream_add(&stream, piece.data, piece.length, log);
    text_stream_end(&stream, log);
    cleanup_json json_t *checked_by_jansson = json_stringn(buf_text(log), log->length);
    REQUIRE(checked_by_jansson);
}

void fuzz_encodings(struct span input)
{
    cleanup_buf struct buf text = fuzz_text(input), printable = {0};
    check_percent(input);
    check_base64(input);
    check_path(buf_text(&text));
    fuzz_any_split(input, read_output);
    utf8_put_printable(&printable, buf_text(&text));
    REQUIRE(!strpbrk(buf_text(&printable), "\r\n\x1b"));
    REQUIRE(utf8_valid_prefix(buf_text(&printable), printable.length) == printable.length);
}

void fuzz_gzip_seed(struct buf *seed)
{
    static const char text[] = "to be, or not to be, or not to be, or not";
    for (int level = 0; level < 2; level++) {
        unsigned char packed[256];
        z_stream stream = {.next_in = (const Bytef *)text,
                           .avail_in = sizeof text,
                           .next_out = packed,
                           .avail_out = sizeof packed};
        REQUIRE(deflateInit2(&stream, level, Z_DEFLATED, MAX_WBITS + 16, 8, 0) == Z_OK);
        REQUIRE(deflate(&stream, Z_FINISH) == Z_STREAM_END);
        buf_append(seed, packed, stream.total_out);
        deflateEnd(&stream);
    }
}

static int keep_expanded(void *context, const char *data, size_t size, struct error *err)
{
    struct buf *log = context;
    buf_append(log, data, size);
    return log->length > EXPANDED_MAX_BYTES ? error_set(err, ERROR_TOO_LARGE, "enough") : 0;
}

static void read_gzip(struct pieces *pieces, struct buf *log)
{
    struct error err;
    cleanup_gunzip struct gunzip *gunzip = gunzip_new(keep_expanded, log);
    int result = 0;
    REQUIRE(gunzip);
    for (struct span piece; result == 0 && pieces_next(pieces, &piece);)
        result = gunzip_feed(gunzip, piece.data, (unsigned)piece.length, &err);
    if (result == 0 && gunzip_finish(gunzip, &err) == 0)
        return;
    REQUIRE(err.kind == ERROR_INVALID || err.kind == ERROR_TOO_LARGE);
    /* How much came out before a failure depends on the pieces. */
    buf_truncate(log, 0);
    buf_puts(log, "refused");
}

void fuzz_gzip(struct span input)
{
    fuzz_any_split(input, read_gzip);
}
