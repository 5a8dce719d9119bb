/* Finding and replacing a string, in a view of the text whose lines all end in LF. */
#include "tools/editing/replace.h"

#include <ctype.h>
#include <string.h>

#include "base/utf8.h"
#include "base/util.h"

#define NEAR_MAX 5

static struct span with_lf(struct span from, struct buf *room)
{
    for (const char *pair; (pair = memmem(from.data, from.length, "\r\n", 2));) {
        size_t length = (size_t)(pair - from.data);
        buf_append(room, from.data, length);
        from = (struct span){pair + 1, from.length - length - 1};
    }
    buf_append(room, from.data, from.length);
    return span_of(room);
}

struct position {
    size_t line;
    size_t offset; /* in the text's own bytes */
};

static struct position locate(const struct text *text, size_t in_view)
{
    size_t line = 1;
    for (; line <= text->count && in_view > text_line(text, line).length; line++)
        in_view -= text_line(text, line).length + 1;
    return (struct position){line, text_offset(text, line) + in_view};
}

/* Notes the first few places, overlapping ones too, and returns how many those are. */
static size_t find(const struct text *text, struct span view, struct span wanted, size_t *last,
                   struct buf *near)
{
    size_t count = 0;
    for (size_t from = 0; count < NEAR_MAX; from = *last + 1, count++) {
        const char *found =
            memmem(view.data + from, view.length - from, wanted.data, wanted.length);
        if (!found)
            break;
        *last = (size_t)(found - view.data);
        size_t line = locate(text, *last).line;
        buf_append(near, &(struct line_range){line, line}, sizeof(struct line_range));
    }
    return count;
}

static struct span first_words(struct span old)
{
    while (old.length && isspace((unsigned char)*old.data))
        old = (struct span){old.data + 1, old.length - 1};
    const char *end = memchr(old.data, '\n', old.length);
    old.length = end ? (size_t)(end - old.data) : old.length;
    while (old.length && isspace((unsigned char)old.data[old.length - 1]))
        old.length--;
    return old;
}

/* Rows do not show that a final newline is missing, so `old` may well have one. */
static bool match_last_line(struct span view, struct span *old, struct span *new, size_t *at)
{
    size_t length = old->length - 1;
    if (!length || old->data[length] != '\n' || length > view.length ||
        view.data[view.length - 1] == '\n' ||
        memcmp(view.data + view.length - length, old->data, length) != 0)
        return false;
    *at = view.length - length;
    if (!new->length &&*at && view.data[*at - 1] == '\n')
        --*at;
    *old = (struct span){view.data + *at, view.length - *at};
    new->length -= new->length &&new->data[new->length - 1] == '\n';
    return true;
}

static int match(const struct text *text, struct span view, struct span *old, struct span *new,
                 size_t *at, struct buf *near, struct error *err)
{
    if (!old->length)
        return error_set(err, ERROR_INVALID,
                         "\"old\" is empty; give the text to replace, or use write_file");
    size_t count = find(text, view, *old, at, near);
    if (count > 1)
        return error_set(err, ERROR_INVALID,
                         "\"old\" occurs %s%zu times; add neighbouring text to \"old\" and \"new\" "
                         "until it occurs once",
                         count == NEAR_MAX ? "at least " : "", count);
    if (count || match_last_line(view, old, new, at))
        return 0;
    struct span words = first_words(*old);
    return error_set(err, ERROR_INVALID,
                     "\"old\" does not occur%s; copy it exactly from read_workspace, with its "
                     "indentation and without the N: prefixes",
                     words.length && find(text, view, words, at, near) ? ", though its start does"
                                                                       : "");
}

/* What the two share at either end stays as the file has it, line ends included. */
static void trim_shared(struct span *old, struct span *new, size_t *at)
{
    for (; old->length && new->length && * old->data == *new->data; ++*at) {
        *old = (struct span){old->data + 1, old->length - 1};
        *new = (struct span){new->data + 1, new->length - 1};
    }
    while (old->length && new->length && old->data[old->length - 1] == new->data[new->length - 1]) {
        old->length--;
        new->length--;
    }
}

static struct splice changed_lines(const struct text *before, const struct text *after)
{
    struct splice splice = {0, before->count, after->count};
    for (; splice.removed && splice.added &&
           text_lines_equal(before, splice.gap + 1, after, splice.gap + 1);
         splice.gap++) {
        splice.removed--;
        splice.added--;
    }
    while (
        splice.removed && splice.added &&
        text_lines_equal(before, splice.gap + splice.removed, after, splice.gap + splice.added)) {
        splice.removed--;
        splice.added--;
    }
    return splice;
}

int replace_once(const struct text *text, struct span old, struct span new, struct text *out,
                 struct splice *splice, struct buf *near, struct error *err)
{
    cleanup_buf struct buf view_room = {0};
    cleanup_buf struct buf old_room = {0};
    cleanup_buf struct buf new_room = {0};
    struct span bytes = span_of(&text->bytes);
    struct span view = with_lf(span_without_bom(bytes), &view_room);
    bool both_marked = text_offset(text, 1) && utf8_bom_length(old.data, old.length);
    old = with_lf(both_marked ? span_without_bom(old) : old, &old_room);
    new = with_lf(both_marked ? span_without_bom(new) : new, &new_room);
    size_t at = 0;
    if (view_room.failed || old_room.failed || new_room.failed)
        return error_no_memory(err);
    if (match(text, view, &old, &new, &at, near, err) < 0)
        return -1;
    buf_truncate(near, 0);
    trim_shared(&old, &new, &at);
    if (!old.length && !new.length)
        return error_set(
            err, ERROR_INVALID,
            "\"old\" and \"new\" are the same, line ends aside, so nothing would change");

    struct position start = locate(text, at);
    struct position end = locate(text, at + old.length);
    buf_append(&out->bytes, bytes.data, start.offset);
    for (size_t i = 0, like = start.line; i < new.length; i++) {
        if (new.data[i] == '\n') {
            buf_puts(&out->bytes, text_ending(text, like));
            like += like < end.line;
        } else {
            buf_append(&out->bytes, &new.data[i], 1);
        }
    }
    buf_append(&out->bytes, bytes.data + end.offset, bytes.length - end.offset);
    if (text_index(out, err) < 0)
        return -1;
    *splice = changed_lines(text, out);
    return 0;
}
