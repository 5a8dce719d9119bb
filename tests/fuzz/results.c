/* What a tool returns: JSON that is scanned where it lies, and the receipt for any bytes. */
#include <string.h>

#include "base/json.h"
#include "base/utf8.h"
#include "fuzz.h"
#include "tools/results/preview.h"
#include "tools/results/shape.h"

#define HEAD_BYTES 20
#define RECEIPT_MAX_BYTES 4096
#define LINE_MAX_BYTES 512

static void check_agrees(struct span value, const json_t *tree)
{
    cleanup_buf struct buf text = {0};
    json_scan_unescape(&text, value);
    REQUIRE(span_equal(span_of(&text),
                       (struct span){json_string_value(tree), json_string_length(tree)}));
    REQUIRE((json_scan_type(value) == SCAN_INTEGER) == json_is_integer(tree));
    REQUIRE((json_scan_type(value) == SCAN_FLOAT) == json_is_real(tree));

    size_t count = 0;
    struct json_walk walk = json_walk_of(value);
    for (struct span item; json_walk_next(&walk, NULL, &item); count++)
        REQUIRE(item.length && span_equal(json_scan(item), item));
    REQUIRE(walk.done == (json_is_array(tree) || json_is_object(tree)));
    REQUIRE(json_is_object(tree) ? count >= json_object_size(tree)
                                 : count == json_array_size(tree));
}

/* Whether jansson refuses what the scanner is meant to take. */
static bool is_stricter(const json_error_t *why)
{
    enum json_error_code code = json_error_code(why);
    return code == json_error_invalid_utf8 || code == json_error_numeric_overflow ||
           code == json_error_null_byte_in_key || strstr(why->text, "invalid Unicode");
}

/* Jansson is the judge. */
void fuzz_json(struct span input)
{
    cleanup_buf struct buf escaped = {0}, unescaped = {0};
    json_scan_escape(&escaped, input);
    json_scan_unescape(&unescaped, json_scan(span_of(&escaped)));
    REQUIRE(span_equal(span_of(&unescaped), input));

    json_error_t why;
    struct span value = json_scan(input);
    cleanup_json json_t *tree =
        json_loadb(input.data, input.length, JSON_DECODE_ANY | JSON_ALLOW_NUL, &why);
    if (value.length && tree)
        check_agrees(value, tree);
    else if (value.length)
        REQUIRE(is_stricter(&why));
    else if (tree) /* It goes deeper than we do, and overlooks a NUL after a number or a word. */
        REQUIRE(input.length > 2 * JSON_SCAN_MAX_DEPTH || memchr(input.data, 0, input.length));
}

static void check_cut(struct span input, size_t max_rows, size_t max_bytes)
{
    struct shape shape, again;
    cleanup_buf struct buf cut = {0};
    shape_find(input, &shape);
    for (size_t i = 0; i < shape.sampled; i++)
        REQUIRE(shape.sample[i].data >= input.data && span_end(shape.sample[i]) <= span_end(input));
    shape_cut(&shape, max_rows, max_bytes, &cut);
    REQUIRE(cut.length <= max_bytes && (!shape.has_rows || shape.rows <= max_rows));
    shape_find(span_of(&cut), &again);
    REQUIRE(shape.format != FORMAT_JSON || again.format == FORMAT_JSON);
}

void fuzz_receipt(struct span input)
{
    cleanup_buf struct buf receipt = {0}, line = {0};
    preview_describe(input, HEAD_BYTES, &receipt);
    cleanup_json json_t *parsed = json_loads(buf_text(&receipt), JSON_ALLOW_NUL, NULL);
    REQUIRE(parsed && receipt.length <= RECEIPT_MAX_BYTES);
    REQUIRE(json_get_integer(parsed, "bytes") == (int64_t)input.length);
    REQUIRE(json_string_length(json_object_get(parsed, "head")) <= HEAD_BYTES);

    preview_line(input, &line);
    REQUIRE(line.length <= LINE_MAX_BYTES && strcspn(buf_text(&line), "\r\n") == line.length);
    REQUIRE(utf8_valid_prefix(buf_text(&line), line.length) == line.length);

    check_cut(input, 2, input.length);
    check_cut(input, 1000, input.length * 2 / 3);
}
