/* Filling the templates of loaders.json. A value is never itself searched for $names. */
#include "tools/results/loader.h"

#include <string.h>

#include "base/embed.h"
#include "base/utf8.h"
#include "base/util.h"

extern const struct embedded_file result_loaders[];

#define KEY_MAX_BYTES 64

enum slot {
    PATH,
    ENCODING,
    ERRORS,
    NEWLINE,
    OPEN,
    KEY,
    ROWS,
    LIMIT,
    SKIP,
    LINES,
    DELIMITER,
    DIALECT,
    SPACES,
    RECORDS,
    SLOTS
};

static const char *const slot_names[SLOTS] = {
    "$path",  "$encoding", "$errors", "$newline",   "$open",    "$key",    "$rows",
    "$limit", "$skip",     "$lines",  "$delimiter", "$dialect", "$spaces", "$records",
};

static void expand(struct buf *out, const char *name, const struct buf *slots)
{
    cleanup_buf struct buf template = {0};
    struct span file = {(const char *)result_loaders->data, result_loaders->size};
    json_scan_unescape(&template, json_scan_member(file, name));
    out->failed |= template.failed;
    for (const char *at = buf_text(&template); *at;) {
        size_t i = 0;
        while (i < SLOTS && !starts_with(at, slot_names[i]))
            i++;
        if (i == SLOTS) {
            buf_append(out, at++, 1);
            continue;
        }
        buf_puts(out, buf_text(&slots[i]));
        out->failed |= slots[i].failed;
        at += strlen(slot_names[i]);
    }
}

/* The template may use the slot's old value. */
static void fill(struct buf *slots, enum slot slot, const char *name)
{
    struct buf value = {0};
    expand(&value, name, slots);
    buf_free(&slots[slot]);
    slots[slot] = value;
}

static void put_literal(struct buf *out, const char *text, size_t length)
{
    buf_puts(out, "'");
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '\t')
            buf_puts(out, "\\t");
        else if ((unsigned char)text[i] < ' ' || strchr("'\\\x7f", text[i]))
            buf_printf(out, "\\x%02x", (unsigned)text[i]);
        else
            buf_append(out, text + i, 1);
    }
    buf_puts(out, "'");
}

/* A key that is long, or that we and Python might decode differently, is reached by position. */
static void descend(struct buf *slots, const struct shape_step *step)
{
    cleanup_buf struct buf key = {0};
    json_scan_unescape(&key, step->key);
    bool spelled = step->key.length <= KEY_MAX_BYTES && utf8_is_valid(buf_text(&key), key.length) &&
                   !memmem(buf_text(&key), key.length, UTF8_REPLACEMENT, strlen(UTF8_REPLACEMENT));
    buf_truncate(&slots[KEY], 0);
    if (spelled)
        put_literal(&slots[KEY], key.data, key.length);
    else
        buf_printf(&slots[KEY], "%zu", step->position);
    fill(slots, ROWS, spelled ? "by_key" : "by_position");
}

static void fill_table(struct buf *slots, const struct delimited *table)
{
    put_literal(&slots[DELIMITER], &table->delimiter, 1);
    buf_printf(&slots[SKIP], "%zu", table->skipped_lines);
    fill(slots, LINES, table->skipped_lines ? "lines_skipping" : "lines");
    if (table->delimiter != ',')
        fill(slots, DIALECT, "dialect");
    if (table->spaced)
        fill(slots, SPACES, "spaces");
    if (table->long_rows)
        fill(slots, LIMIT, "limit");
    fill(slots, RECORDS,
         table->repeated_names ? "records_as_lists"
         : table->blank_rows   ? "records_not_blank"
                               : "records");
    if (table->fenced)
        fill(slots, RECORDS, "without_fence");
}

void loader_append(struct buf *out, const struct shape *shape, const char *path)
{
    static const char *const by_format[] = {
        [FORMAT_TEXT] = "text",   [FORMAT_BINARY] = "binary",
        [FORMAT_JSON] = "json",   [FORMAT_JSON_LINES] = "json_lines",
        [FORMAT_TABLE] = "table",
    };
    struct buf slots[SLOTS] = {0};
    put_literal(&slots[PATH], path, strlen(path));
    if (utf8_bom_length(shape->data.data, shape->data.length))
        fill(slots, ENCODING, "encoding");
    if (!shape->is_utf8)
        fill(slots, ERRORS, "errors");
    if (shape->format == FORMAT_TABLE)
        fill(slots, NEWLINE, "newline");
    fill(slots, OPEN, "open");

    fill(slots, ROWS, "load");
    for (size_t i = 0; i < shape->depth; i++)
        descend(slots, &shape->path[i]);
    if (shape->format == FORMAT_TABLE)
        fill_table(slots, &shape->table);
    expand(out, shape->list.length ? "json_rows" : by_format[shape->format], slots);
    for (size_t i = 0; i < SLOTS; i++)
        buf_free(&slots[i]);
}
