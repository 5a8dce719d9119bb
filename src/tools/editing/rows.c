/* Numbered rows. */
#include "tools/editing/rows.h"

#include <string.h>

#include "base/utf8.h"
#include "base/util.h"

#define MARKS_MAX_BYTES 64 /* a row's number, the marks of a gap and a cut, and its newline */

void rows_free(struct rows *rows)
{
    buf_free(&rows->text);
    buf_free(&rows->shown);
}

static bool add_row(struct rows *rows, const struct text *text, size_t number, size_t row_max)
{
    if (rows->text.length + MARKS_MAX_BYTES > rows->room)
        return false;
    size_t room = rows->room - rows->text.length - MARKS_MAX_BYTES;
    size_t limit = rows->last ? row_max : MIN(row_max, room);
    struct span line = text_line(text, number);
    size_t taken = utf8_cut(line.data, line.length, limit);
    cleanup_buf struct buf valid = {0};
    utf8_repair(&valid, line.data, taken);
    size_t length = utf8_cut(buf_text(&valid), valid.length, limit);
    if (length > room || valid.failed)
        return false;

    buf_printf(&rows->text, "%s%zu:", rows->last && number > rows->last + 1 ? "...\n" : "", number);
    buf_append(&rows->text, buf_text(&valid), length);
    if (taken == line.length && length == valid.length) {
        lines_add(&rows->shown, number);
    } else {
        buf_printf(&rows->text, "[... cut; the line has %zu bytes]", line.length);
        rows->first_cut = rows->first_cut ? rows->first_cut : number;
    }
    buf_puts(&rows->text, "\n");
    rows->repaired |= !utf8_is_valid(line.data, taken);
    rows->last = number;
    return true;
}

bool rows_add(struct rows *rows, const struct text *text, struct line_range lines, size_t row_max)
{
    for (size_t line = MAX(lines.first, rows->last + 1); line <= MIN(lines.last, text->count);
         line++)
        if (!add_row(rows, text, line, row_max))
            return false;
    return true;
}

void rows_put_header(struct buf *out, const char *path, const struct text *tagged, size_t max_bytes)
{
    size_t length = utf8_cut(path, strlen(path), max_bytes / 4);
    buf_printf(out, "[%.*s%s", (int)length, path, path[length] ? "..." : "");
    if (tagged)
        buf_printf(out, "#%04X", tagged->tag);
    buf_puts(out, "]\n");
}
