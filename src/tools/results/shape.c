/* Finding rows, and cutting between them. */
#include "tools/results/shape.h"

#include <string.h>

#include "base/hash.h"
#include "base/utf8.h"
#include "base/util.h"

#define FIRST_ROWS 64 /* are always in the sample */
#define FEW_ROWS 20

static struct span between(const char *start, const char *end)
{
    return (struct span){start, (size_t)(end - start)};
}

/* Walks the rows of any format. */
struct rows {
    enum shape_format format;
    struct json_walk walk;
    struct delimited table;
    struct span rest;
};

static struct rows rows_of(const struct shape *shape)
{
    struct rows rows = {shape->format, json_walk_of(shape->list), shape->table,
                        span_without_bom(shape->data)};
    if (shape->format == FORMAT_TABLE)
        rows.rest = between(span_end(shape->table.header), span_end(shape->data));
    return rows;
}

/* Stops with something left in `rest` at a line that is not one JSON value. */
static bool next_line(struct span *rest, struct span *row)
{
    const char *at = rest->data, *end = span_end(*rest);
    while (at < end && *at && strchr(" \t\r\n", *at))
        at++;
    *rest = between(at, end);
    const char *newline = memchr(at, '\n', rest->length);
    *row = json_scan(between(at, newline ? newline : end));
    /* To Python, a carriage return ends a line too. */
    if (!row->length || memchr(row->data, '\r', row->length))
        return false;
    *rest = between(newline ? newline : end, end);
    return true;
}

static bool next_row(struct rows *rows, struct span *row)
{
    return rows->format == FORMAT_JSON    ? json_walk_next(&rows->walk, NULL, row)
           : rows->format == FORMAT_TABLE ? delimited_next_row(&rows->table, &rows->rest, row)
                                          : next_line(&rows->rest, row);
}

/* A reservoir, since every n-th row would miss what alternates. */
static struct rows count_rows(struct shape *shape)
{
    struct rows rows = rows_of(shape);
    size_t count = 0;
    for (struct span row; next_row(&rows, &row); count++) {
        size_t slot = count < SHAPE_SAMPLE_ROWS
                          ? count
                          : FIRST_ROWS + hash_bytes(HASH_START, &count, sizeof count) %
                                             (count + 1 - FIRST_ROWS);
        if (slot < SHAPE_SAMPLE_ROWS)
            shape->sample[slot] = row;
    }
    shape->has_rows = true;
    shape->rows = count;
    shape->sampled = MIN(count, SHAPE_SAMPLE_ROWS);
    return rows;
}

static void forget_rows(struct shape *shape, enum shape_format format)
{
    shape->format = format;
    shape->has_rows = false;
    shape->rows = shape->sampled = shape->depth = 0;
    shape->list = (struct span){0};
}

struct found {
    struct span list;
    struct shape_step path[SHAPE_MAX_DEPTH];
    size_t depth;
};

/* The list with the most bytes, at most `levels` keys below the object being walked. */
/* NOLINTNEXTLINE(misc-no-recursion): `levels` bounds it. */
static struct found largest_list(struct json_walk *walk, size_t levels)
{
    struct found best = {0};
    struct span key, value;
    for (size_t position = 0; json_walk_next(walk, &key, &value); position++) {
        struct found found = {0};
        if (value.data[0] == '[') {
            found.list = value;
        } else if (value.data[0] == '{' && levels > 1) {
            struct json_walk inner = json_walk_of(value);
            found = largest_list(&inner, levels - 1);
        }
        /* Of two members with one name, Python keeps the later. */
        if (found.list.length > best.list.length || span_equal(key, best.path[0].key))
            best = (struct found){found.list, {{key, position}, found.path[0]}, found.depth + 1};
    }
    return best;
}

static bool find_json(struct shape *shape)
{
    struct span text = span_without_bom(shape->data);
    if (!(shape->value = json_scan(text)).length)
        return false;
    shape->format = FORMAT_JSON;
    struct json_walk walk = json_walk_of(shape->value);
    struct found found = walk.closer == ']' ? (struct found){.list = shape->value}
                                            : largest_list(&walk, SHAPE_MAX_DEPTH);
    if (!found.list.length)
        return true;
    shape->list = found.list;
    shape->depth = found.depth;
    memcpy(shape->path, found.path, sizeof shape->path);
    count_rows(shape);
    /* A document's few tags are not its rows. */
    if (shape->depth && shape->rows <= FEW_ROWS && shape->list.length < shape->value.length / 10)
        forget_rows(shape, FORMAT_JSON);
    return true;
}

static bool find_json_lines(struct shape *shape)
{
    shape->format = FORMAT_JSON_LINES;
    return json_walk_of(span_without_bom(shape->data)).closer && !count_rows(shape).rest.length;
}

static bool find_table(struct shape *shape)
{
    shape->format = FORMAT_TABLE;
    if (!delimited_detect(span_without_bom(shape->data), &shape->table))
        return false;
    shape->table = count_rows(shape).table;
    return shape->table.ragged * 5 <= shape->rows;
}

void shape_find(struct span data, struct shape *shape)
{
    data.data = data.length ? data.data : "";
    *shape = (struct shape){.data = data, .is_utf8 = utf8_is_valid(data.data, data.length)};
    if (!shape->is_utf8 && memchr(data.data, 0, data.length))
        shape->format = FORMAT_BINARY;
    else if (!find_json(shape) && !find_json_lines(shape) && !find_table(shape))
        forget_rows(shape, FORMAT_TEXT);
}

/* What goes before and after the rows. What lies beside a list is kept unless it would crowd the
 * rows out. */
static void frame_rows(const struct shape *shape, size_t max_bytes, struct buf *before,
                       struct buf *after)
{
    const char *list_end = span_end(shape->list);
    if (shape->data.length - shape->list.length <= max_bytes / 2) {
        buf_append(before, shape->data.data, (size_t)(shape->list.data - shape->data.data));
        buf_append(after, list_end - 1, (size_t)(span_end(shape->data) - list_end) + 1);
        return;
    }
    buf_puts(after, "]");
    for (size_t i = 0; i < shape->depth; i++) {
        buf_puts(before, "{");
        buf_append(before, shape->path[i].key.data, shape->path[i].key.length);
        buf_puts(before, ":");
        buf_puts(after, "}");
    }
}

static bool cut_rows(struct shape *shape, size_t max_rows, size_t max_bytes, struct buf *out)
{
    cleanup_buf struct buf before = {0}, after = {0};
    if (shape->list.length)
        frame_rows(shape, max_bytes, &before, &after);
    const char *start = shape->list.length ? shape->list.data : shape->data.data, *end = start;
    size_t count = 0;
    struct rows rows = rows_of(shape);
    for (struct span row; count < max_rows && next_row(&rows, &row); count++) {
        if (before.length + (size_t)(span_end(row) - start) + after.length > max_bytes)
            break;
        end = span_end(row);
    }
    if (!count)
        return false;
    buf_append(out, before.data, before.length);
    buf_append(out, start, (size_t)(end - start));
    buf_append(out, after.data, after.length);
    out->failed |= before.failed || after.failed;

    if (shape->data.length - shape->list.length > max_bytes / 2 && shape->list.length) {
        shape->value = shape->list;
        shape->path[0].position = shape->path[1].position = 0;
    }
    shape->table.fenced = false;
    shape->rows = count;
    size_t kept = 0;
    for (size_t i = 0; i < shape->sampled; i++)
        if (shape->sample[i].data < end)
            shape->sample[kept++] = shape->sample[i];
    shape->sampled = kept;
    return true;
}

void shape_cut(struct shape *shape, size_t max_rows, size_t max_bytes, struct buf *out)
{
    if (shape->has_rows && cut_rows(shape, max_rows, max_bytes, out))
        return;
    size_t length = MIN(shape->data.length, max_bytes);
    buf_append(out, shape->data.data, length - utf8_unfinished(shape->data.data, length));
    forget_rows(shape, shape->format == FORMAT_BINARY ? FORMAT_BINARY : FORMAT_TEXT);
}

static bool mentions(struct span key, const char *const words[])
{
    for (; *words; words++)
        if (memmem(key.data, key.length, *words, strlen(*words)))
            return true;
    return false;
}

/* Counts the empty lists, or returns -1 if anything else says something. */
/* NOLINTNEXTLINE(misc-no-recursion): `levels` bounds it. */
static int empty_lists(struct span key, struct span value, size_t levels)
{
    static const char *const asides[] = {"rror", "arning", NULL};
    static const char *const paging[] = {"more",       "More",     "next", "Next",
                                         "incomplete", "runcated", NULL};
    struct json_walk walk = json_walk_of(value);
    struct span name, item;
    int count = 0;
    switch (json_scan_type(value)) {
    case SCAN_ARRAY:
        return json_walk_next(&walk, NULL, &item) ? -1 : !mentions(key, asides);
    case SCAN_OBJECT:
        while (count >= 0 && json_walk_next(&walk, &name, &item)) {
            int inner = levels ? empty_lists(name, item, levels - 1) : -1;
            count = inner < 0 ? -1 : count + inner;
        }
        return count;
    case SCAN_BOOL:
        return value.data[0] == 'f' && mentions(key, paging) ? 0 : -1;
    case SCAN_NULL:
        return 0;
    default:
        return span_equal(value, span_of_text("0")) || json_scan_equals(value, "") ? 0 : -1;
    }
}

bool shape_is_empty(const struct shape *shape)
{
    return shape->format == FORMAT_JSON && !shape->rows &&
           empty_lists((struct span){"", 0}, shape->value, SHAPE_MAX_DEPTH) > 0;
}

const char *shape_extension(const struct shape *shape)
{
    static const char *const extensions[] = {
        [FORMAT_TEXT] = "txt",         [FORMAT_BINARY] = "bin", [FORMAT_JSON] = "json",
        [FORMAT_JSON_LINES] = "jsonl", [FORMAT_TABLE] = "csv",
    };
    return shape->format == FORMAT_TABLE && shape->table.delimiter == '\t'
               ? "tsv"
               : extensions[shape->format];
}
