/* Ordering and applying operations. */
#include "tools/editing/splice.h"

#include <string.h>

#include "base/utf8.h"
#include "base/util.h"

struct placed {
    size_t gap, removed;
    const struct operation *operation;
};

static struct placed place(const struct operation *operation, const struct text *text)
{
    struct line_range lines = operation->lines;
    switch (operation->place) {
    case PLACE_END:
        return (struct placed){text->count, 0, operation};
    case PLACE_AFTER:
        return (struct placed){lines.first, 0, operation};
    case PLACE_RANGE:
        return (struct placed){lines.first - 1, lines.last - lines.first + 1, operation};
    default:
        return (struct placed){lines.first - 1, 0, operation};
    }
}

static int compare_placed(const void *one, const void *other)
{
    const struct placed *left = one;
    const struct placed *right = other;
    if (left->gap != right->gap)
        return left->gap < right->gap ? -1 : 1;
    if (left->operation->place != right->operation->place)
        return left->operation->place < right->operation->place ? -1 : 1;
    return (left->operation > right->operation) - (left->operation < right->operation);
}

static int put_in_order(const struct patch *patch, size_t section, const struct text *text,
                        struct buf *order, struct error *err)
{
    PATCH_FOR_EACH (operation, patch, section) {
        struct placed placed = place(operation, text);
        buf_append(order, &placed, sizeof placed);
    }
    buf_sort(order, sizeof(struct placed), compare_placed);
    return buf_check(order, err);
}

/* A model sees bytes that are not UTF-8 as U+FFFD, and would write that back in their place. */
static bool would_mangle(const struct operation *operation, const struct text *text)
{
    if (operation->place != PLACE_RANGE ||
        !memmem(buf_text(&operation->body), operation->body.length, UTF8_REPLACEMENT,
                strlen(UTF8_REPLACEMENT)))
        return false;
    size_t start = text_offset(text, operation->lines.first);
    size_t length = text_offset(text, operation->lines.last + 1) - start;
    return !utf8_is_valid(text->bytes.data + start, length);
}

int splice_check(const struct patch *patch, size_t section, const struct text *text,
                 struct error *err)
{
    PATCH_FOR_EACH (operation, patch, section) {
        if (operation_has_target(operation) && operation->lines.last > text->count)
            return error_set(err, ERROR_INVALID,
                             "patch row %zu: there is no line %zu, since this version has %zu; to "
                             "append, use PUT >$:",
                             operation->row, operation->lines.last, text->count);
        if (would_mangle(operation, text))
            return error_set(err, ERROR_INVALID,
                             "patch row %zu: it would write U+FFFD over bytes that are not UTF-8; "
                             "use old and new on the text beside them",
                             operation->row);
    }
    cleanup_buf struct buf order = {0};
    if (put_in_order(patch, section, text, &order, err) < 0)
        return -1;
    const struct placed *all = BUF_ITEMS(&order, struct placed);
    for (size_t i = 1; i < BUF_COUNT(&order, struct placed); i++)
        if (all[i].gap < all[i - 1].gap + all[i - 1].removed)
            return error_set(
                err, ERROR_INVALID,
                "patch rows %zu and %zu overlap; merge them, and remember that numbers "
                "do not shift within a call",
                all[i - 1].operation->row, all[i].operation->row);
    return 0;
}

/* Each line gets an end here, even a last one that has none. */
static void keep_lines(const struct text *text, size_t after, size_t last, struct buf *out)
{
    size_t start = text_offset(text, after + 1);
    buf_append(out, buf_text(&text->bytes) + start, text_offset(text, last + 1) - start);
    if (after < last && last == text->count && text_lacks_final_newline(text))
        buf_puts(out, text_ending(text, last));
}

static size_t add_lines(const struct text *text, const struct placed *placed, struct buf *out)
{
    const struct buf *body = &placed->operation->body;
    size_t neighbour = placed->gap + (placed->operation->place == PLACE_BEFORE);
    size_t added = 0;
    for (size_t at = 0; at < body->length; added++) {
        const char *line = body->data + at;
        size_t length = (size_t)((const char *)rawmemchr(line, '\n') - line);
        size_t like = placed->removed ? placed->gap + MIN(added + 1, placed->removed) : neighbour;
        buf_append(out, line, length);
        buf_puts(out, text_ending(text, like));
        at += length + 1;
    }
    return added;
}

/* Unless the last line is empty, which is nothing without its end. */
static void drop_final_newline(struct buf *bytes, size_t start)
{
    size_t end = bytes->length;
    end -= end > start;
    end -= end > start && bytes->data[end - 1] == '\r';
    if (end > start && bytes->data[end - 1] != '\n')
        buf_truncate(bytes, end);
}

int splice_apply(const struct patch *patch, size_t section, const struct text *text,
                 struct text *out, struct buf *splices, struct error *err)
{
    cleanup_buf struct buf order = {0};
    if (put_in_order(patch, section, text, &order, err) < 0)
        return -1;
    size_t done = 0;
    buf_append(&out->bytes, buf_text(&text->bytes), text_offset(text, 1));
    for (size_t i = 0; i < BUF_COUNT(&order, struct placed); i++) {
        const struct placed *placed = &BUF_ITEMS(&order, struct placed)[i];
        keep_lines(text, done, placed->gap, &out->bytes);
        struct splice splice = {placed->gap, placed->removed, add_lines(text, placed, &out->bytes)};
        buf_append(splices, &splice, sizeof splice);
        done = placed->gap + placed->removed;
    }
    size_t rest = text_offset(text, done + 1);
    buf_append(&out->bytes, buf_text(&text->bytes) + rest, text->bytes.length - rest);
    if (done == text->count && text_lacks_final_newline(text))
        drop_final_newline(&out->bytes, text_offset(text, 1));
    return buf_check(splices, err) < 0 ? -1 : text_index(out, err);
}
