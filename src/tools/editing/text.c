/* Lines and tags. */
#include "tools/editing/text.h"

#include <string.h>
#include <xxhash.h>

#include "base/utf8.h"
#include "base/util.h"

static bool has_ending(const struct text *text, size_t number)
{
    return text->bytes.data[text_offset(text, number + 1) - 1] == '\n';
}

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r';
}

static int compute_tag(struct text *text, struct error *err)
{
    XXH32_state_t *state = XXH32_createState();
    if (!state)
        return error_no_memory(err);
    XXH32_reset(state, 0);
    for (size_t number = 1; number <= text->count; number++) {
        struct span line = text_line(text, number);
        while (line.length && is_blank(line.data[line.length - 1]))
            line.length--;
        XXH32_update(state, line.data, line.length);
        XXH32_update(state, "\n", has_ending(text, number));
    }
    text->tag = (uint16_t)XXH32_digest(state);
    XXH32_freeState(state);
    return 0;
}

int text_index(struct text *text, struct error *err)
{
    const char *data = buf_text(&text->bytes);
    size_t size = text->bytes.length;
    if (size > TEXT_MAX_BYTES)
        return error_set(err, ERROR_TOO_LARGE,
                         "the file would be larger than %zu MiB; use run_code",
                         TEXT_MAX_BYTES / MIB);
    for (size_t at = utf8_bom_length(data, size);; text->count++) {
        buf_append(&text->starts, &(uint32_t){(uint32_t)at}, sizeof(uint32_t));
        if (at == size)
            break;
        const char *end = memchr(data + at, '\n', size - at);
        at = end ? (size_t)(end - data) + 1 : size;
    }
    if (buf_check(&text->bytes, err) < 0 || buf_check(&text->starts, err) < 0)
        return -1;
    return compute_tag(text, err);
}

void text_free(struct text *text)
{
    buf_free(&text->bytes);
    buf_free(&text->starts);
    *text = (struct text){0};
}

size_t text_offset(const struct text *text, size_t number)
{
    return BUF_ITEMS(&text->starts, uint32_t)[number - 1];
}

struct span text_line(const struct text *text, size_t number)
{
    size_t start = text_offset(text, number);
    struct span line = {text->bytes.data + start, text_offset(text, number + 1) - start};
    if (has_ending(text, number) && --line.length && line.data[line.length - 1] == '\r')
        line.length--;
    return line;
}

bool text_lacks_final_newline(const struct text *text)
{
    return text->count && !has_ending(text, text->count);
}

const char *text_ending(const struct text *text, size_t number)
{
    number = MIN(MAX(number, 1), text->count - text_lacks_final_newline(text));
    if (!number)
        return "\n";
    struct span line = text_line(text, number);
    return line.data[line.length] == '\r' ? "\r\n" : "\n";
}

bool text_equal(const struct text *one, const struct text *other)
{
    return span_equal(span_of(&one->bytes), span_of(&other->bytes));
}

bool text_lines_equal(const struct text *one, size_t number, const struct text *other,
                      size_t other_number)
{
    return span_equal(text_line(one, number), text_line(other, other_number));
}

static bool widen(struct buf *set, size_t bytes)
{
    while (set->length < bytes && !set->failed)
        buf_append(set, "", 1);
    return !set->failed;
}

void lines_add(struct buf *set, size_t number)
{
    if (widen(set, number / 8 + 1))
        BUF_ITEMS(set, uint8_t)[number / 8] |= (uint8_t)(1U << number % 8);
}

bool lines_have(const struct buf *set, size_t number)
{
    return number / 8 < set->length && (BUF_ITEMS(set, uint8_t)[number / 8] & 1U << number % 8);
}

bool lines_unite(struct buf *set, const struct buf *more)
{
    bool gained = false;
    if (!widen(set, more->length))
        return false;
    for (size_t i = 0; i < more->length; i++) {
        uint8_t *bits = &BUF_ITEMS(set, uint8_t)[i];
        uint8_t united = *bits | BUF_ITEMS(more, uint8_t)[i];
        gained |= united != *bits;
        *bits = united;
    }
    return gained;
}
