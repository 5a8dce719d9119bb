/* Text for a model. */
#include "tools/direct/model_text.h"

#include <string.h>

#include "base/utf8.h"
#include "base/util.h"
#include "sandbox/path.h"

#define HELD_BACK_BYTES KIB
/* The most that a cut gives up in order to fall between two lines. */
#define LINE_SEARCH_BYTES 200

size_t model_text_room(const struct settings *settings, const struct buf *text)
{
    size_t limit = (size_t)settings->max_output_bytes;
    limit -= MIN(limit / 8, HELD_BACK_BYTES);
    return limit - MIN(limit, text->length);
}

void model_text_end_line(struct buf *text)
{
    if (text->length && text->data[text->length - 1] != '\n')
        buf_puts(text, "\n");
}

/* The length of the ECMA-48 control sequence whose ESC is at `at`, or 0. */
static size_t sequence_length(const char *at, const char *end)
{
    if (end - at < 3 || at[1] != '[')
        return 0;
    const char *last = at + 2;
    while (last < end && *last >= ' ' && *last <= '?')
        last++;
    return last < end && *last >= '@' && *last <= '~' ? (size_t)(last + 1 - at) : 0;
}

void model_text_plain(struct buf *out, struct span text)
{
    const char *end = span_end(text);
    for (const char *at = text.data; at < end;) {
        const char *escape = memchr(at, '\033', (size_t)(end - at));
        size_t skipped = escape ? sequence_length(escape, end) : 0;
        const char *stop = !escape ? end : skipped ? escape : escape + 1;
        buf_append(out, at, (size_t)(stop - at));
        at = stop + skipped;
    }
}

void model_text_inert(struct buf *out, struct span text)
{
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] == '<')
            buf_puts(out, "&lt;");
        else
            buf_append(out, (unsigned char)text.data[i] < ' ' ? " " : &text.data[i], 1);
    }
}

void model_text_settled(struct buf *out, struct span text)
{
    const char *end = span_end(text);
    for (const char *at = text.data; at < end;) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        const char *stop = newline ? newline : end;
        while (stop > at && stop[-1] == '\r')
            stop--;
        const char *redraw = memrchr(at, '\r', (size_t)(stop - at));
        const char *start = redraw ? redraw + 1 : at;
        buf_append(out, start, (size_t)(stop - start));
        buf_puts(out, newline ? "\n" : "");
        at = newline ? newline + 1 : end;
    }
}

struct span model_text_head(struct span text, size_t limit)
{
    if (text.length <= limit)
        return text;
    size_t search = MIN(limit / 4, LINE_SEARCH_BYTES);
    const char *newline = memrchr(text.data + limit - search, '\n', search);
    return (struct span){text.data, newline ? (size_t)(newline + 1 - text.data)
                                            : utf8_cut(text.data, text.length, limit)};
}

struct span model_text_tail(struct span text, size_t limit)
{
    if (text.length <= limit)
        return text;
    const char *end = span_end(text);
    const char *newline = memchr(end - limit, '\n', MIN(limit / 4, LINE_SEARCH_BYTES));
    const char *start = newline ? newline + 1 : end - limit;
    while (start < end && utf8_is_continuation(*start))
        start++;
    return (struct span){start, (size_t)(end - start)};
}

int model_path_clean(const char *path, struct buf *clean, struct error *err)
{
    if (path[0] != '~' || (path[1] && path[1] != '/'))
        return sandbox_path_clean(path, clean, err);
    path += 1 + strspn(path + 1, "/");
    return sandbox_path_clean(*path ? path : ".", clean, err);
}
