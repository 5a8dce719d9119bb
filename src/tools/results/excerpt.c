/* Small parts of bulk data. */
#include "tools/results/excerpt.h"

#include "base/utf8.h"
#include "base/util.h"

size_t excerpt_fit(struct span text, size_t limit)
{
    size_t at = 0;
    for (size_t used = 0; at < text.length;) {
        unsigned char c = (unsigned char)text.data[at];
        size_t length = 1;
        while (c >= 0x80 && length < 4 && at + length < text.length &&
               utf8_is_continuation(text.data[at + length]))
            length++;
        if (c == '"' || c == '\\' || c == '\n' || c == '\r' || c == '\t')
            used += 2;
        else if (c < ' ')
            used += 6;
        else
            used += utf8_is_valid(text.data + at, length) ? length : 3 * length;
        if (used > limit)
            break;
        at += length;
    }
    return at;
}

void excerpt_text(struct buf *out, struct span text, size_t limit)
{
    size_t start = out->length, length = excerpt_fit(text, limit);
    utf8_repair(out, text.data, length);
    for (size_t i = start; i < out->length; i++)
        if (!out->data[i])
            out->data[i] = ' ';
    buf_puts(out, length < text.length ? "..." : "");
}

void excerpt_value(struct buf *out, struct span value, size_t limit)
{
    cleanup_buf struct buf text = {0};
    if (json_scan_type(value) == SCAN_STRING) {
        /* No escape is more than six times what it stands for. */
        value.length = MIN(value.length, 6 * limit + 16);
        json_scan_unescape(&text, value);
        value.length = 0;
    }
    bool quoted = false, escaped = false;
    for (size_t i = 0; i < value.length && text.length <= limit + 4; i++) {
        char c = value.data[i];
        if (quoted || (unsigned char)c > ' ')
            buf_append(&text, &c, 1);
        quoted ^= c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
    }
    excerpt_text(out, span_of(&text), limit);
}

json_t *excerpt_tree(struct span value) /* NOLINT(misc-no-recursion): the scanner bounds depth */
{
    cleanup_buf struct buf text = {0};
    enum scan_type type = json_scan_type(value);
    if (type == SCAN_STRING) {
        json_scan_unescape(&text, value);
        return text.failed ? NULL : json_text(buf_text(&text), text.length);
    }
    if (type != SCAN_OBJECT && type != SCAN_ARRAY) {
        json_t *scalar = json_loadb(value.data, value.length, JSON_DECODE_ANY, NULL);
        return scalar ? scalar : json_text(value.data, value.length);
    }
    cleanup_json json_t *tree = type == SCAN_OBJECT ? json_object() : json_array();
    struct span key, item;
    for (struct json_walk walk = json_walk_of(value); json_walk_next(&walk, &key, &item);) {
        cleanup_json json_t *name = key.length ? excerpt_tree(key) : NULL;
        if ((key.length ? json_object_set_new(tree, json_string_value(name), excerpt_tree(item))
                        : json_array_append_new(tree, excerpt_tree(item))) < 0)
            return NULL;
    }
    return TAKE(tree);
}
