/* UTF-8 validation and repair, by the Unicode Standard's "maximal subpart" rule, which Python and
 * browsers also follow. */
#include "base/utf8.h"

#include <stdint.h>
#include <string.h>

#include "base/util.h"

#define BLOCK_BYTES 32

struct sequence {
    size_t seen;   /* bytes that fit so far; at least 1 */
    size_t needed; /* bytes in the whole character; 0 if none starts with this byte */
};

static inline struct sequence scan(const char *text, size_t length)
{
    const unsigned char *bytes = (const unsigned char *)text;
    unsigned char lead = bytes[0];
    if (lead < 0x80)
        return (struct sequence){1, 1};
    if (lead < 0xc2 || lead > 0xf4)
        return (struct sequence){1, 0};

    /* The second byte's range rules out overlong forms, surrogates and what lies past U+10FFFF. */
    unsigned char low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    unsigned char high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    struct sequence sequence = {1, lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4};
    while (sequence.seen < sequence.needed && sequence.seen < length &&
           bytes[sequence.seen] >= low && bytes[sequence.seen] <= high) {
        sequence.seen++;
        low = 0x80;
        high = 0xbf;
    }
    return sequence;
}

static bool is_ascii(const char block[BLOCK_BYTES])
{
    uint64_t words[BLOCK_BYTES / 8];
    memcpy(words, block, sizeof words);
    return !((words[0] | words[1] | words[2] | words[3]) & UINT64_C(0x8080808080808080));
}

size_t utf8_valid_prefix(const char *data, size_t length)
{
    size_t at = 0;
    while (at < length) {
        while (length - at >= BLOCK_BYTES && is_ascii(data + at))
            at += BLOCK_BYTES;
        for (size_t end = MIN(length, at + BLOCK_BYTES); at < end;) {
            struct sequence sequence = scan(data + at, length - at);
            if (sequence.seen != sequence.needed)
                return at;
            at += sequence.seen;
        }
    }
    return at;
}

void utf8_repair(struct buf *out, const char *data, size_t length)
{
    for (size_t at = 0; at < length;) {
        size_t valid = utf8_valid_prefix(data + at, length - at);
        buf_append(out, data + at, valid);
        at += valid;
        if (at < length) {
            buf_puts(out, "\xef\xbf\xbd");
            at += scan(data + at, length - at).seen;
        }
    }
}

size_t utf8_unfinished(const char *data, size_t length)
{
    for (size_t back = 1; back <= 3 && back <= length; back++) {
        if (!utf8_is_continuation(data[length - back])) {
            struct sequence sequence = scan(data + length - back, back);
            return sequence.seen == back && sequence.needed > back ? back : 0;
        }
    }
    return 0;
}

size_t utf8_bom_length(const char *data, size_t length)
{
    return length >= 3 && memcmp(data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

void utf8_put_printable(struct buf *out, const char *text)
{
    const char *end = text + strlen(text);
    for (const char *valid_end = text; text < end; text++) {
        if (text >= valid_end)
            valid_end = text + utf8_valid_prefix(text, (size_t)(end - text));
        unsigned char byte = (unsigned char)*text;
        if (text == valid_end || byte < ' ' || byte == 0x7f)
            buf_printf(out, "\\x%02x", byte);
        else if (byte == 0xc2 && (unsigned char)text[1] < 0xa0) /* U+009B is as good as ESC [. */
            buf_printf(out, "\\xc2\\x%02x", (unsigned char)*++text);
        else
            buf_append(out, text, 1);
    }
}
