/* Writing JSON: the text that jansson would write, but it decodes and copies strings a character at
 * a time, which was nine tenths of the time that a command's output took. */
#include <endian.h>
#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "base/utf8.h"
#include "base/util.h"

#define ESCAPE_BYTES 6 /* the longest */
#define STRETCH_BYTES (16 * KIB)

typedef unsigned char block __attribute__((vector_size(16)));
typedef uint64_t halves __attribute__((vector_size(16)));

static bool needs_escape(unsigned char byte)
{
    return byte < ' ' || byte == '"' || byte == '\\';
}

static char *put_escape(char *to, unsigned char byte)
{
    static const char letters[128] = {['\b'] = 'b', ['\f'] = 'f', ['\n'] = 'n', ['\r'] = 'r',
                                      ['\t'] = 't', ['"'] = '"',  ['\\'] = '\\'};
    *to++ = '\\';
    if (letters[byte]) {
        *to++ = letters[byte];
        return to;
    }
    const char code[] = {'u', '0', '0', (char)('0' + byte / 16), "0123456789ABCDEF"[byte % 16]};
    return mempcpy(to, code, sizeof code);
}

/* `to` has room for each byte to be escaped. Returns the end of what it has written. */
static char *escape(char *to, const char *from, const char *end)
{
    while ((size_t)(end - from) >= sizeof(block)) {
        block bytes;
        memcpy(&bytes, from, sizeof bytes);
        memcpy(to, &bytes, sizeof bytes);
        halves marks = (halves)((bytes < ' ') | (bytes == '"') | (bytes == '\\'));
        if (!(marks[0] | marks[1])) {
            from += sizeof bytes;
            to += sizeof bytes;
            continue;
        }
        int plain = marks[0] ? __builtin_ctzll(le64toh(marks[0])) / 8
                             : 8 + __builtin_ctzll(le64toh(marks[1])) / 8;
        to = put_escape(to + plain, (unsigned char)from[plain]);
        from += plain + 1;
    }
    for (; from < end; from++)
        if (needs_escape((unsigned char)*from))
            to = put_escape(to, (unsigned char)*from);
        else
            *to++ = *from;
    return to;
}

static void put_string(struct buf *out, const char *text, size_t length)
{
    out->failed |= utf8_valid_prefix(text, length) != length;
    buf_puts(out, "\"");
    for (size_t at = 0; at < length; at += STRETCH_BYTES) {
        size_t part = MIN(length - at, STRETCH_BYTES);
        char *room = buf_reserve(out, part * ESCAPE_BYTES);
        if (!room)
            return;
        buf_grow(out, (size_t)(escape(room, text + at, text + at + part) - room));
    }
    buf_puts(out, "\"");
}

static int append_piece(const char *piece, size_t length, void *out)
{
    buf_append(out, piece, length);
    return 0;
}

/* With 15 digits 0.1 stays 0.1, but some numbers need 17. jansson bounds the depth that it reads.
 */
static bool needs_all_digits(json_t *value) /* NOLINT(misc-no-recursion) */
{
    if (json_is_real(value)) {
        char text[32];
        snprintf(text, sizeof text, "%.15g", json_real_value(value));
        return strtod(text, NULL) != json_real_value(value);
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        if (needs_all_digits(json_array_get(value, i)))
            return true;
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        if (needs_all_digits(json_object_iter_value(at)))
            return true;
    return false;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void put_value(struct buf *out, json_t *value, size_t flags)
{
    if (json_is_string(value)) {
        put_string(out, json_string_value(value), json_string_length(value));
    } else if (json_is_array(value)) {
        buf_puts(out, "[");
        for (size_t i = 0; i < json_array_size(value); i++) {
            buf_puts(out, i ? "," : "");
            put_value(out, json_array_get(value, i), flags);
        }
        buf_puts(out, "]");
    } else if (json_is_object(value)) {
        buf_puts(out, "{");
        for (void *at = json_object_iter(value); at;) {
            put_string(out, json_object_iter_key(at), strlen(json_object_iter_key(at)));
            buf_puts(out, ":");
            put_value(out, json_object_iter_value(at), flags);
            at = json_object_iter_next(value, at);
            buf_puts(out, at ? "," : "");
        }
        buf_puts(out, "}");
    } else if (json_is_integer(value)) {
        char digits[24];
        snprintf(digits, sizeof digits, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
        buf_puts(out, digits);
    } else if (!value || json_dump_callback(value, append_piece, out, flags) < 0) {
        out->failed = true;
    }
}

void json_append(struct buf *out, const json_t *value)
{
    size_t digits = needs_all_digits((json_t *)value) ? 17 : 15;
    put_value(out, (json_t *)value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(digits));
}
