/* The tool read_workspace. */
#include <ctype.h>
#include <string.h>

#include "base/settings.h"
#include "base/util.h"
#include "sandbox/sandboxes.h"
#include "tools/direct/model_text.h"
#include "tools/editing/change.h"
#include "tools/tool.h"

#define NOTES_MAX_BYTES 512 /* all that can follow the rows */
#define TO_THE_END SIZE_MAX

static bool take_number(const char **at, size_t *number)
{
    char *end;
    *at += strspn(*at, " L");
    if (!isdigit((unsigned char)**at))
        return false;
    *number = strtoul(*at, &end, 10);
    *at = end + strspn(end, " ");
    return true;
}

/* Also as models spell it otherwise: "10:40", "10..40", "L10-L40", "[10, 40]", "10-end". */
static bool parse_range(const char *at, struct line_range *range)
{
    at += strspn(at, " [");
    bool has_first = take_number(&at, &range->first);
    size_t separator = strspn(at, "-:,.=");
    at += separator;
    if (!separator)
        range->last = has_first ? range->first : TO_THE_END;
    else if (take_number(&at, &range->last) && !has_first)
        return false; /* "-5" may mean the first five, or the last */
    at += separator && starts_with(at, "end") ? 3 : strspn(at, "$");
    return !at[strspn(at, " ]")];
}

static bool parse_pair(const json_t *pair, struct line_range *range)
{
    const json_t *first = json_array_get(pair, 0);
    const json_t *last = json_array_size(pair) == 1 ? first : json_array_get(pair, 1);
    if (json_array_size(pair) > 2 || !json_is_integer(first) || json_integer_value(first) < 0 ||
        !(json_is_integer(last) || json_is_null(last)) || json_integer_value(last) < -1)
        return false;
    range->first = (size_t)json_integer_value(first);
    if (!json_is_null(last) && json_integer_value(last) != -1)
        range->last = (size_t)json_integer_value(last);
    return true;
}

static int read_range(json_t *given, struct line_range *range, struct error *err)
{
    cleanup_json json_t *pair =
        json_is_integer(given) ? json_pack("[O]", given) : json_incref(given);
    const char *spelled = json_c_string(given);
    *range = (struct line_range){1, TO_THE_END};
    bool understood = !given || (spelled ? parse_range(spelled, range) : parse_pair(pair, range));
    range->first = MAX(range->first, 1);
    if (!understood || range->last < range->first)
        return error_set(err, ERROR_INVALID,
                         "\"range\" is the first line and the last, counted from 1: \"10-40\", "
                         "\"10\" for one line, or \"10-\" for all from there");
    return 0;
}

static void add_notes(const struct text *text, struct line_range range, const struct rows *rows,
                      struct buf *out)
{
    if (!text->count)
        buf_puts(out, "[The file is empty.]\n");
    else if (rows->last < MIN(range.last, text->count))
        buf_printf(out, "[Cut after line %zu of %zu. For the rest, read with range \"%zu-%zu\".]\n",
                   rows->last, text->count, rows->last + 1, MIN(range.last, text->count));
    else if (range.first > 1 || rows->last < text->count)
        buf_printf(out, "[Lines %zu-%zu of %zu.]\n", range.first, rows->last, text->count);

    if (rows->first_cut && range.first == range.last)
        buf_puts(out, "[See the rest of this line with run_code, and edit it with old and new.]\n");
    else if (rows->first_cut)
        buf_printf(out,
                   "[A patch cannot target a cut line. Read it alone, as with range \"%zu\".]\n",
                   rows->first_cut);
    if (rows->repaired)
        buf_puts(out,
                 "[Bytes that are not UTF-8 are shown as U+FFFD. Edits elsewhere keep them.]\n");
}

/* Sets *untagged to why no tag can be issued, if none can. */
static int note_version(struct tool_scope *scope, const char *path, const struct text *text,
                        const struct buf *shown, const char **untagged, struct error *err)
{
    cleanup_vault struct vault vault = {0};
    if (vault_open(&vault, scope, err) < 0 ||
        state_note_version(&vault.state, path, text, shown, err) < 0)
        return -1;
    if (!vault_save(&vault))
        *untagged = VAULT_UNWRITABLE;
    else if (!state_find(&vault.state, ITEM_VERSION, path, text->tag))
        *untagged = "the file is larger than SANDBOX_HASHLINE_STATE_MAX_BYTES";
    return 0;
}

int tool_read_workspace(struct tool_scope *scope, json_t *arguments, struct tool_result *result,
                        struct error *err)
{
    const char *given = "";
    struct line_range range;
    cleanup_buf struct buf path = {0};
    cleanup_text struct text text = {0};
    if (json_field_string(arguments, "path", &given, err) < 0 ||
        model_path_clean(given, &path, err) < 0 ||
        read_range(json_object_get(arguments, "range"), &range, err) < 0 ||
        change_load(scope, path.data, &text, err) < 0)
        return -1;
    if (range.first > MAX(text.count, 1))
        return error_set(err, ERROR_INVALID, "the range starts past the end: %.300s has %zu lines",
                         path.data, text.count);

    size_t max_bytes = (size_t)scope->box->settings->max_output_bytes;
    cleanup_rows struct rows rows = {.room = max_bytes - MIN(path.length, max_bytes / 4) -
                                             NOTES_MAX_BYTES};
    rows_add(&rows, &text, range, range.first == range.last ? max_bytes : ROW_MAX_BYTES);

    /* Where there is no edit_workspace, a tag would serve nothing. */
    struct error ignored;
    bool editable = sandboxes_need_native(scope->box->sandboxes, "editing", &ignored) == 0;
    const char *untagged = NULL;
    if (buf_check(&rows.text, err) < 0 ||
        (editable && note_version(scope, path.data, &text, &rows.shown, &untagged, err) < 0))
        return -1;
    rows_put_header(&result->text, path.data, editable && !untagged ? &text : NULL, max_bytes);
    buf_append(&result->text, buf_text(&rows.text), rows.text.length);
    add_notes(&text, range, &rows, &result->text);
    if (untagged)
        buf_printf(&result->text, "[No tag: %s. Edit with old and new.]\n", untagged);
    return 0;
}
