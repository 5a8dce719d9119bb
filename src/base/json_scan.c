/* Reading JSON where it lies. A skip_ function returns the end of what it passed, or NULL. */
#include "base/json_scan.h"

#include <endian.h>
#include <stdint.h>
#include <string.h>

#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

/* What the letter after a backslash stands for, but for \u. */
static const char unescaped[256] = {['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
                                    ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t'};

static inline const char *skip_space(const char *at, const char *end)
{
    while (at < end && *at <= ' ' && (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t'))
        at++;
    return at;
}

/* To the next quote, backslash or control character, eight bytes at a time. Subtracting sets the
 * top bit of a byte that was less; its borrow can only mark later bytes falsely. */
static inline const char *skip_plain(const char *at, const char *end)
{
    for (uint64_t word; end - at >= 8; at += 8) {
        memcpy(&word, at, 8);
        word = le64toh(word);
        uint64_t marks = ((word ^ EACH_BYTE('"')) - EACH_BYTE(1)) |
                         ((word ^ EACH_BYTE('\\')) - EACH_BYTE(1)) | (word - EACH_BYTE(' '));
        marks &= ~word & EACH_BYTE(0x80);
        if (marks)
            return at + __builtin_ctzll(marks) / 8;
    }
    while (at < end && *at != '"' && *at != '\\' && (unsigned char)*at >= ' ')
        at++;
    return at;
}

/* The number in \uXXXX, or -1. */
static int32_t code_unit(const char *at, const char *end)
{
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return -1;
    int32_t unit = 0;
    for (int i = 2; i < 6; i++) {
        int letter = at[i] | 0x20;
        if (at[i] >= '0' && at[i] <= '9')
            unit = unit * 16 + (at[i] - '0');
        else if (letter >= 'a' && letter <= 'f')
            unit = unit * 16 + (letter - 'a' + 10);
        else
            return -1;
    }
    return unit;
}

static inline const char *skip_string(const char *at, const char *end)
{
    if (at == end || *at++ != '"')
        return NULL;
    while ((at = skip_plain(at, end)) < end) {
        if (*at == '"')
            return at + 1;
        if (*at == '\\' && end - at >= 2 && unescaped[(unsigned char)at[1]])
            at += 2;
        else if (code_unit(at, end) >= 0)
            at += 6;
        else
            break;
    }
    return NULL;
}

static inline const char *skip_digits(const char *at, const char *end)
{
    const char *start = at;
    while (at < end && *at >= '0' && *at <= '9')
        at++;
    return at > start ? at : NULL;
}

static const char *skip_number(const char *at, const char *end)
{
    at += *at == '-';
    at = at < end && *at == '0' ? at + 1 : skip_digits(at, end);
    if (at && at < end && *at == '.')
        at = skip_digits(at + 1, end);
    if (at && at < end && (*at == 'e' || *at == 'E')) {
        at++;
        at = skip_digits(at + (at < end && (*at == '+' || *at == '-')), end);
    }
    return at;
}

static inline const char *skip_word(const char *at, const char *end, const char *word)
{
    size_t length = strlen(word);
    return (size_t)(end - at) >= length && memcmp(at, word, length) == 0 ? at + length : NULL;
}

static inline const char *skip_scalar(const char *at, const char *end)
{
    switch (*at) {
    case '"':
        return skip_string(at, end);
    case 't':
        return skip_word(at, end, "true");
    case 'f':
        return skip_word(at, end, "false");
    case 'n':
        return skip_word(at, end, "null");
    default:
        return skip_number(at, end);
    }
}

/* A member's name and colon. */
static inline const char *skip_key(const char *at, const char *end, struct span *key)
{
    const char *start = skip_space(at, end);
    if (!(at = skip_string(start, end)))
        return NULL;
    *key = (struct span){start, (size_t)(at - start)};
    at = skip_space(at, end);
    return at < end && *at == ':' ? at + 1 : NULL;
}

static const char *skip_value(const char *at, const char *end)
{
    char closers[JSON_SCAN_MAX_DEPTH];
    size_t depth = 0;
    for (struct span key;;) {
        if (depth && closers[depth - 1] == '}' && !(at = skip_key(at, end, &key)))
            return NULL;
        if ((at = skip_space(at, end)) == end)
            return NULL;
        if (*at == '{' || *at == '[') {
            if (depth == JSON_SCAN_MAX_DEPTH)
                return NULL;
            closers[depth++] = *at == '{' ? '}' : ']';
            at = skip_space(at + 1, end);
            if (at == end || *at != closers[depth - 1])
                continue;
        } else if (!(at = skip_scalar(at, end))) {
            return NULL;
        }
        for (; depth && (at = skip_space(at, end)) < end && *at == closers[depth - 1]; depth--)
            at++;
        if (!depth)
            return at;
        if (at == end || *at++ != ',')
            return NULL;
    }
}

struct span json_scan_first(struct span text)
{
    const char *start = skip_space(text.data, span_end(text));
    const char *end = text.length ? skip_value(start, span_end(text)) : NULL;
    return end ? (struct span){start, (size_t)(end - start)} : (struct span){0};
}

struct span json_scan(struct span text)
{
    struct span value = json_scan_first(text);
    bool alone = value.length && skip_space(span_end(value), span_end(text)) == span_end(text);
    return alone ? value : (struct span){0};
}

enum scan_type json_scan_type(struct span value)
{
    if (!value.length)
        return SCAN_NONE;
    switch (value.data[0]) {
    case '{':
        return SCAN_OBJECT;
    case '[':
        return SCAN_ARRAY;
    case '"':
        return SCAN_STRING;
    case 't':
    case 'f':
        return SCAN_BOOL;
    case 'n':
        return SCAN_NULL;
    default:
        return skip_digits(value.data + (value.data[0] == '-'), span_end(value)) == span_end(value)
                   ? SCAN_INTEGER
                   : SCAN_FLOAT;
    }
}

struct json_walk json_walk_of(struct span text)
{
    const char *end = span_end(text);
    const char *at = skip_space(text.data, end);
    if (at == end || (*at != '{' && *at != '['))
        return (struct json_walk){0};
    return (struct json_walk){.at = at + 1, .end = end, .closer = *at == '{' ? '}' : ']'};
}

bool json_walk_next(struct json_walk *walk, struct span *key, struct span *value)
{
    if (!walk->at || walk->done)
        return false;
    const char *at = skip_space(walk->at, walk->end);
    if (at < walk->end && *at == walk->closer) {
        walk->at = at + 1;
        walk->done = true;
        return false;
    }
    walk->at = NULL;
    if (walk->started && (at == walk->end || *at++ != ','))
        return false;
    walk->started = true;

    struct span name = {0};
    if (walk->closer == '}' && !(at = skip_key(at, walk->end, &name)))
        return false;
    struct span found = json_scan_first((struct span){at, (size_t)(walk->end - at)});
    if (!found.length)
        return false;
    if (key)
        *key = name;
    *value = found;
    walk->at = span_end(found);
    return true;
}

struct span json_scan_member(struct span object, const char *name)
{
    struct span key, value;
    for (struct json_walk walk = json_walk_of(object); json_walk_next(&walk, &key, &value);)
        if (json_scan_equals(key, name))
            return value;
    return (struct span){0};
}

static size_t put_utf8(char *out, int32_t code)
{
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    size_t last = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    for (size_t i = last; i > 0; i--, code >>= 6)
        out[i] = (char)(0x80 | (code & 0x3f));
    out[0] = (char)(leads[last] | code);
    return last + 1;
}

/* Reads one byte or escape, and writes at most four bytes, and no more than it read. */
static inline size_t read_character(const char **from, const char *end, char *out)
{
    const char *at = *from;
    if (*at == '\\' && end - at >= 2 && unescaped[(unsigned char)at[1]]) {
        *from += 2;
        *out = unescaped[(unsigned char)at[1]];
        return 1;
    }
    int32_t code = code_unit(at, end);
    if (code < 0) {
        *out = *(*from)++;
        return 1;
    }
    *from += 6;
    if (code < 0xd800 || code > 0xdfff)
        return put_utf8(out, code);
    int32_t low = code_unit(*from, end);
    if (code >= 0xdc00 || low < 0xdc00 || low > 0xdfff)
        return put_utf8(out, 0xfffd);
    *from += 6;
    return put_utf8(out, 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00));
}

bool json_scan_equals(struct span value, const char *text)
{
    if (value.length < 2 || value.data[0] != '"')
        return false;
    size_t left = strlen(text);
    for (const char *at = value.data + 1, *end = span_end(value) - 1; at < end;) {
        char character[4];
        size_t length = read_character(&at, end, character);
        if (length > left || memcmp(text, character, length) != 0)
            return false;
        text += length;
        left -= length;
    }
    return !left;
}

void json_scan_unescape(struct buf *out, struct span value)
{
    char *room = value.length > 2 && value.data[0] == '"' ? buf_reserve(out, value.length) : NULL;
    if (!room)
        return;
    char *to = room;
    for (const char *at = value.data + 1, *end = span_end(value) - 1; at < end;) {
        const char *plain = skip_plain(at, end);
        size_t length = (size_t)(plain - at);
        /* JSON inside a string has an escape every few bytes, and a fixed size needs no call. */
        if (length <= 16 && end - at >= 16)
            memcpy(to, at, 16);
        else
            memcpy(to, at, length);
        to += length;
        if ((at = plain) < end)
            to += read_character(&at, end, to);
    }
    buf_grow(out, (size_t)(to - room));
}

void json_scan_escape(struct buf *out, struct span text)
{
    buf_puts(out, "\"");
    for (const char *at = text.data, *end = span_end(text); at < end; at++) {
        const char *plain = skip_plain(at, end);
        buf_append(out, at, (size_t)(plain - at));
        if ((at = plain) == end)
            break;
        if (*at == '"' || *at == '\\')
            buf_append(out, (char[]){'\\', *at}, 2);
        else if (*at == '\n' || *at == '\r' || *at == '\t')
            buf_puts(out, *at == '\n' ? "\\n" : *at == '\r' ? "\\r" : "\\t");
        else
            buf_printf(out, "\\u%04x", (unsigned)*at);
    }
    buf_puts(out, "\"");
}
