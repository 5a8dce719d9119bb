/* The tools read_file, write_file and list_files. */
#include <inttypes.h>
#include <string.h>

#include "base/utf8.h"
#include "base/util.h"
#include "tools/direct/model_text.h"
#include "tools/memory.h"
#include "tools/results/preview.h"
#include "tools/tool.h"
#include "wire/messages.h"

/* Room for the lines that follow a part of a file, or of a listing. */
#define FOOTNOTE_BYTES 256

static int read_path(const json_t *arguments, struct buf *clean, struct error *err)
{
    const char *path = ".";
    if (json_field_string(arguments, "path", &path, err) < 0)
        return -1;
    return model_path_clean(path, clean, err);
}

static size_t room_before_footnote(const struct tool_scope *scope, const struct buf *text)
{
    size_t room = model_text_room(scope->box->settings, text);
    return room - MIN(room, FOOTNOTE_BYTES);
}

/* The part of a file that one call shows. */
struct window {
    int64_t offset;
    size_t limit;
    int64_t size; /* of the file, or -1 if the provider does not say */
    int64_t seen;
    bool is_binary;
    bool is_full; /* more follows, and the reading was broken off */
    struct buf bytes;
};

static void window_free(struct window *window)
{
    buf_free(&window->bytes);
}

static int begin_window(void *window, int64_t size, int mode, struct error *err)
{
    (void)mode;
    (void)err;
    ((struct window *)window)->size = size;
    return 0;
}

static int fill_window(void *context, const char *data, size_t size, struct error *err)
{
    struct window *window = context;
    if (window->seen < MODEL_SNIFFED_BYTES)
        window->is_binary =
            memchr(data, 0, MIN(size, (size_t)(MODEL_SNIFFED_BYTES - window->seen)));
    size_t skipped = (size_t)MIN(MAX(window->offset - window->seen, 0), (int64_t)size);
    window->seen += (int64_t)size;
    buf_append(&window->bytes, data + skipped, size - skipped);
    window->is_full = window->is_binary || window->bytes.length > window->limit;
    return window->is_full ? error_set(err, ERROR_TOO_LARGE, "enough has been read")
                           : buf_check(&window->bytes, err);
}

static int refuse_folder(void *window, json_t *listing, struct error *err)
{
    (void)window;
    (void)listing;
    return error_set(err, ERROR_INVALID, "that is a folder; use list_files");
}

/* Appends at most `room` bytes, and returns how many of the text's they stand for. */
static size_t put_repaired(struct buf *out, struct span text, size_t room, bool *repaired)
{
    size_t used = 0;
    while (used < text.length) {
        size_t valid = utf8_valid_prefix(text.data + used, MIN(text.length - used, room));
        buf_append(out, text.data + used, valid);
        used += valid;
        room -= valid;
        /* With less room than the longest character, the next may be valid but not fit. */
        if (used == text.length || room < 4)
            break;
        buf_puts(out, UTF8_REPLACEMENT);
        room -= strlen(UTF8_REPLACEMENT);
        used++;
        *repaired = true;
    }
    return used;
}

static void show_window(const struct window *window, struct buf *out)
{
    bool repaired = false;
    struct span part = model_text_head(span_of(&window->bytes), window->limit);
    size_t used = put_repaired(out, part, window->limit, &repaired);
    int64_t next = window->offset + (int64_t)used;
    if (repaired) {
        model_text_end_line(out);
        buf_puts(out, "[not all UTF-8: " UTF8_REPLACEMENT " stands for each byte that is not]");
    }
    if (used < window->bytes.length) {
        model_text_end_line(out);
        buf_printf(out, "[cut at byte %" PRId64, next);
        if (window->size >= 0)
            buf_printf(out, " of %" PRId64, window->size);
        buf_printf(out, "; read on with offset=%" PRId64 ", or search the file with code]", next);
    }
}

int tool_read_file(struct tool_scope *scope, json_t *arguments, struct tool_result *result,
                   struct error *err)
{
    cleanup_buf struct buf path = {0};
    __attribute__((cleanup(window_free))) struct window window = {
        .limit = room_before_footnote(scope, &result->text)};
    struct file_sink sink = {begin_window, fill_window, refuse_folder, &window};
    struct sandbox *sandbox;
    if (read_path(arguments, &path, err) < 0 ||
        json_field_integer(arguments, "offset", 0, INT64_MAX, &window.offset, err) < 0 ||
        scope_sandbox(scope, &sandbox, err) < 0 ||
        (backend_read_file(sandbox, path.data, &sink, err) < 0 && !window.is_full))
        return -1;

    if (window.is_binary && window.size >= 0)
        buf_printf(&result->text, "(a binary file of %" PRId64 " bytes; open it with code)",
                   window.size);
    else if (window.is_binary)
        buf_puts(&result->text, "(a binary file; open it with code)");
    else if (window.bytes.length)
        show_window(&window, &result->text);
    else if (window.offset)
        return error_set(err, ERROR_INVALID,
                         "there is nothing at offset %" PRId64 ": the file has %" PRId64 " bytes",
                         window.offset, window.seen);
    else
        buf_puts(&result->text, "(an empty file)");
    return 0;
}

int tool_write_file(struct tool_scope *scope, json_t *arguments, struct tool_result *result,
                    struct error *err)
{
    cleanup_buf struct buf path = {0};
    json_t *content = NULL;
    if (read_path(arguments, &path, err) < 0 ||
        json_field(arguments, "content", JSON_STRING, &content, err) < 0)
        return -1;
    const char *given = json_get_text(arguments, "path");
    if (strcmp(path.data, ".") == 0 || given[strlen(given) - 1] == '/')
        return error_set(err, ERROR_INVALID, "\"path\" must name a file, not a folder");

    struct span bytes = span_of_string(content);
    if (scope_write_file(scope, path.data, bytes, err) < 0)
        return -1;
    cleanup_buf struct buf shape = {0};
    preview_line(bytes, &shape);
    memory_note_file(scope, path.data, bytes.length, buf_text(&shape), NULL);
    struct span name = model_text_head(span_of(&path), room_before_footnote(scope, &result->text));
    buf_printf(&result->text, "Wrote %zu bytes to %s/%.*s", bytes.length, SANDBOX_HOME,
               (int)name.length, name.data);
    return 0;
}

/* A name that could pass for two entries is quoted. */
static void put_name(struct buf *line, const json_t *name)
{
    const char *text = json_c_string(name);
    if (text && !strpbrk(text, "\n\r"))
        buf_puts(line, text);
    else
        json_scan_escape(line, span_of_string(name));
}

static void put_entry(struct buf *line, const json_t *entry)
{
    const char *type = json_get_text(entry, "type");
    put_name(line, json_object_get(entry, "name"));
    if (strcmp(type, "folder") == 0) {
        buf_puts(line, "/");
    } else if (strcmp(type, "file") == 0) {
        buf_printf(line, " (%" PRId64 " bytes)", json_get_integer(entry, "size"));
    } else if (json_is_string(json_object_get(entry, "target"))) {
        buf_puts(line, " -> ");
        put_name(line, json_object_get(entry, "target"));
    }
}

int tool_list_files(struct tool_scope *scope, json_t *arguments, struct tool_result *result,
                    struct error *err)
{
    cleanup_buf struct buf path = {0};
    cleanup_json json_t *listing = NULL;
    struct sandbox *sandbox;
    if (read_path(arguments, &path, err) < 0 || scope_sandbox(scope, &sandbox, err) < 0 ||
        backend_list_files(sandbox, path.data, &listing, err) < 0)
        return -1;

    const json_t *entries = json_object_get(listing, "entries");
    bool has_more = json_is_true(json_object_get(listing, "truncated"));
    size_t count = json_array_size(entries);
    size_t shown = 0;
    for (; shown < count; shown++) {
        cleanup_buf struct buf line = {0};
        buf_puts(&line, shown ? "\n" : "");
        put_entry(&line, json_array_get(entries, shown));
        if (buf_check(&line, err) < 0)
            return -1;
        if (line.length > room_before_footnote(scope, &result->text))
            break;
        buf_append(&result->text, line.data, line.length);
    }
    if (shown < count || has_more)
        buf_printf(&result->text, "\n[cut: %zu of %s%zu entries; list the rest with code]", shown,
                   has_more ? "more than " : "", count);
    buf_puts(&result->text, count ? "" : "(an empty folder)");
    return 0;
}
