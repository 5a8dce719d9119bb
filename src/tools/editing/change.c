/* Loading a file, and answering an edit. */
#include "tools/editing/change.h"

#include <string.h>

#include "base/utf8.h"
#include "base/util.h"
#include "tools/direct/model_text.h"

#define CONTEXT_LINES 2
#define SPAN_MAX_ROWS 44
#define LANDED_MAX_BYTES (4 * KIB) /* of one file's rows: the model has just written them */
#define NO_TAG "No tag could be kept. Read the file again before a patch, or use old and new.\n"
#define MORE "[More is not shown; use read_workspace.]\n"

void change_free(struct change *change)
{
    text_free(&change->live);
    text_free(&change->result);
    buf_free(&change->known);
    buf_free(&change->said);
    buf_free(&change->near);
    rows_free(&change->rows);
}

int change_load(struct tool_scope *scope, const char *path, struct text *text, struct error *err)
{
    if (scope_read_file(scope, path, TEXT_MAX_BYTES, &text->bytes, err) < 0) {
        if (err->kind == ERROR_TOO_LARGE && !scope_was_refused(scope))
            return error_set(err, ERROR_TOO_LARGE,
                             "%.300s is larger than %zu MiB; use run_code, with head, grep -n or "
                             "sed -n '100,200p'",
                             path, TEXT_MAX_BYTES / MIB);
        if (err->kind == ERROR_NOT_FOUND && !scope_was_refused(scope))
            return error_set(err, ERROR_NOT_FOUND,
                             "there is no file %.300s; find it with list_files, or create it with "
                             "write_file",
                             path);
        return -1;
    }
    const char *data = buf_text(&text->bytes);
    if (strncmp(data, "\xff\xfe", 2) == 0 || strncmp(data, "\xfe\xff", 2) == 0)
        return error_set(err, ERROR_INVALID,
                         "%.300s is in UTF-16; use run_code, with iconv -f UTF-16 -t UTF-8", path);
    if (memchr(data, '\0', MIN(text->bytes.length, MODEL_SNIFFED_BYTES)))
        return error_set(err, ERROR_INVALID, "%.300s is a binary file of %zu bytes; use run_code",
                         path, text->bytes.length);
    return text_index(text, err);
}

void change_show_around(struct change *change, struct line_range lines)
{
    lines.first -= MIN(lines.first - 1, CONTEXT_LINES);
    lines.last += CONTEXT_LINES;
    buf_append(&change->near, &lines, sizeof lines);
}

void change_follow(struct change *change, const struct splice *splices, size_t count, bool written)
{
    cleanup_buf struct buf before = change->known;
    change->known = (struct buf){0};
    for (size_t i = 0, old = 1, new = 1; i <= count; i++) {
        for (; old <= (i < count ? splices[i].gap : change->live.count); old++, new ++)
            if (lines_have(&before, old))
                lines_add(&change->known, new);
        if (i == count)
            break;
        change_show_around(change, (struct line_range){new, new + splices[i].added - 1});
        for (size_t end = new + splices[i].added; new < end; new ++)
            if (written)
                lines_add(&change->known, new);
        old += splices[i].removed;
    }
}

static int compare_ranges(const void *one, const void *other)
{
    size_t left = ((const struct line_range *)one)->first;
    size_t right = ((const struct line_range *)other)->first;
    return (left > right) - (left < right);
}

static void make_rows(struct change *change, const struct text *text)
{
    bool whole = true;
    buf_sort(&change->near, sizeof(struct line_range), compare_ranges);
    for (size_t i = 0; i < BUF_COUNT(&change->near, struct line_range); i++) {
        struct line_range lines = BUF_ITEMS(&change->near, struct line_range)[i];
        struct line_range head = {lines.first, MIN(lines.last, lines.first + SPAN_MAX_ROWS - 1)};
        whole &= rows_add(&change->rows, text, head, ROW_MAX_BYTES) &&
                 head.last >= MIN(lines.last, text->count);
    }
    buf_puts(&change->rows.text, whole ? "" : MORE);
    lines_unite(&change->known, &change->rows.shown);
}

static const char *final_path(const struct change *change, bool landed)
{
    return landed && change->destination ? change->destination : change->path;
}

/* The text that the answer gives a tag for, or NULL. */
static const struct text *subject(const struct change *change, bool landed)
{
    if (landed)
        return change->remove ? NULL : &change->result;
    return change->refused && change->live.starts.length ? &change->live : NULL;
}

int changes_answer(struct change *changes, size_t count, bool landed, struct vault *vault,
                   size_t max_bytes, struct buf *out, struct error *err)
{
    /* Rows get only the room that is surely left, since a row that is noted must be seen. */
    size_t taken = out->length;
    size_t subjects = 0;
    for (size_t i = 0; i < count; i++) {
        subjects += subject(&changes[i], landed) != NULL;
        if (landed || changes[i].refused)
            taken += changes[i].said.length + strlen(final_path(&changes[i], landed)) +
                     sizeof("[...#0000]\n" NO_TAG MORE);
    }
    size_t share = (max_bytes - MIN(taken, max_bytes)) / MAX(subjects, 1);
    for (struct change *change = changes; change < changes + count; change++) {
        const struct text *text = subject(change, landed);
        if (!text)
            continue;
        change->rows.room = landed ? MIN(share, LANDED_MAX_BYTES) : share;
        make_rows(change, text);
        if (buf_check(&change->rows.text, err) < 0 ||
            state_note_version(&vault->state, final_path(change, landed), text, &change->known,
                               err) < 0)
            return -1;
    }

    bool saved = vault_save(vault);
    for (struct change *change = changes; change < changes + count; change++) {
        const struct text *text = subject(change, landed);
        const char *path = final_path(change, landed);
        if (landed || change->refused)
            buf_puts(out, buf_text(&change->said));
        if (!text)
            continue;
        bool kept = saved && state_find(&vault->state, ITEM_VERSION, path, text->tag);
        rows_put_header(out, path, kept ? text : NULL, max_bytes);
        buf_append(out, buf_text(&change->rows.text), change->rows.text.length);
        buf_puts(out, kept ? "" : NO_TAG);
    }
    if (out->length > max_bytes) {
        buf_truncate(out, utf8_cut(out->data, out->length, max_bytes - sizeof MORE));
        buf_puts(out, "\n" MORE);
    }
    return buf_check(out, err);
}
