/* Result files: their names, their bounds and their receipts. */
#include "tools/results/spill.h"

#include <ctype.h>
#include <string.h>

#include "base/random.h"
#include "base/settings.h"
#include "base/util.h"
#include "tools/memory.h"
#include "tools/results/excerpt.h"
#include "tools/results/loader.h"
#include "tools/results/receipt.h"
#include "wire/messages.h"

/* Not in /tmp: a receipt outlives a suspend, and so must its file. */
#define RESULTS_FOLDER SANDBOX_HOME "/results"
#define STEM_MAX_BYTES 48
#define EXTENSION_MAX_BYTES 8
#define ARGUMENT_BYTES 60

static bool put_extension(struct buf *path, const char *text)
{
    size_t length = 0;
    while (isalnum((unsigned char)text[length]))
        length++;
    if (!length || length > EXTENSION_MAX_BYTES || (text[length] && !strchr("+;?#", text[length])))
        return false;
    buf_append(path, text, length);
    return true;
}

/* By the resource's own name, or else by its media type. */
static bool put_declared_extension(struct buf *path, const struct block *source)
{
    static const char *const irregular[][2] = {
        {"image/jpeg", "jpg"}, {"audio/mpeg", "mp3"},   {"audio/x-wav", "wav"},
        {"text/plain", "txt"}, {"text/markdown", "md"}, {"application/gzip", "gz"},
    };
    cleanup_buf struct buf uri = {0}, type = {0};
    json_scan_unescape(&uri, source->uri);
    json_scan_unescape(&type, source->mime_type);
    const char *name = strrchr(buf_text(&uri), '/');
    bool is_host = name && name > uri.data && name[-1] == '/' && name - 1 == strchr(uri.data, '/');
    const char *dot = name && !is_host ? strrchr(name, '.') : NULL;
    if (dot && put_extension(path, dot + 1))
        return true;
    for (size_t i = 0; i < ARRAY_SIZE(irregular); i++)
        if (starts_with(buf_text(&type), irregular[i][0]))
            return put_extension(path, irregular[i][1]);
    const char *slash = strchr(buf_text(&type), '/');
    return slash && put_extension(path, slash + 1);
}

void spill_tell_cut(struct buf *out, const struct shape *whole, const struct shape *kept,
                    size_t kept_bytes)
{
    if (!kept->has_rows)
        buf_printf(out, "the first %zu of %zu bytes", kept_bytes, whole->data.length);
    else
        buf_printf(out, "the first %zu of %zu rows%s", kept->rows, whole->rows,
                   kept->value.length < whole->value.length ? ", without what lay beside them"
                                                            : "");
}

int spill_plan(struct spill *spill, const char *tool, const struct shape *shape,
               const struct block *source, struct error *err)
{
    spill->shape = *shape;
    spill->data = shape->data;
    if (shape->rows > RESULT_FILE_MAX_ROWS || shape->data.length > RESULT_FILE_MAX_BYTES) {
        shape_cut(&spill->shape, RESULT_FILE_MAX_ROWS, RESULT_FILE_MAX_BYTES, &spill->cut);
        spill->data = span_of(&spill->cut);
        buf_puts(&spill->cut_notice, "the file has only ");
        spill_tell_cut(&spill->cut_notice, shape, &spill->shape, spill->cut.length);
        buf_puts(&spill->cut_notice, "; narrow or page the call for the rest");
    }

    char unique[11];
    if (buf_check(&spill->cut, err) < 0 || random_hex(unique, sizeof unique, err) < 0)
        return -1;
    buf_puts(&spill->path, RESULTS_FOLDER "/");
    for (size_t i = 0; tool[i] && i < STEM_MAX_BYTES; i++)
        buf_append(&spill->path, isalnum((unsigned char)tool[i]) ? tool + i : "_", 1);
    buf_printf(&spill->path, "-%s.", unique);
    bool unknown = shape->format == FORMAT_TEXT || shape->format == FORMAT_BINARY;
    if (!unknown || !source || !put_declared_extension(&spill->path, source))
        buf_puts(&spill->path, shape_extension(&spill->shape));
    return buf_check(&spill->path, err);
}

void spill_receipt(const struct spill *spill, json_t *extra, size_t head_bytes, struct buf *out)
{
    cleanup_buf struct buf step = {0};
    loader_append(&step, &spill->shape, spill->path.data);
    cleanup_json json_t *receipt = json_pack(
        "{s:s, s:s, s:I, s:s*}", "status", "too_large_to_return", "saved_to", spill->path.data,
        "bytes", (json_int_t)spill->data.length, "truncated", spill->cut_notice.data);
    json_object_update(receipt, extra);
    receipt_describe(receipt, &spill->shape, head_bytes, step.length);
    json_object_set_new(receipt, "next_step", json_ctext(buf_text(&step)));
    json_append(out, step.failed ? NULL : receipt);
}

/* Each value is clipped, so that a long query leaves room for the page number after it. */
static void put_purpose(struct buf *out, const char *tool, const json_t *arguments)
{
    const char *name;
    json_t *value;
    buf_puts(out, tool);
    json_object_foreach ((json_t *)arguments, name, value) {
        cleanup_buf struct buf text = {0};
        json_append(&text, value);
        buf_printf(out, " %s=", name);
        excerpt_value(out, span_of(&text), ARGUMENT_BYTES);
    }
}

int spill_write_file(struct tool_scope *scope, const char *path, struct span data,
                     struct error *err)
{
    /* A sub-agent has the sandbox until its delegation ends. */
    if (scope_has_sandbox(scope) && !scope->box->settings->session_persist && !scope->turn &&
        scope->reach == REACH_CLIENT)
        return error_set(err, ERROR_CONFLICT,
                         "SANDBOX_SESSION_PERSIST is false, so outside a turn no file outlasts "
                         "its call");
    return scope_write_file(scope, path, data, err);
}

int spill_write(const struct spill *spill, struct tool_scope *scope, const char *tool,
                const json_t *arguments, struct error *err)
{
    const char *clean = spill->path.data + strlen(SANDBOX_HOME "/");
    if (spill_write_file(scope, clean, spill->data, err) < 0)
        return -1;
    cleanup_buf struct buf line = {0}, purpose = {0};
    buf_puts(&line, spill->cut_notice.length ? "truncated " : "");
    receipt_line(&line, &spill->shape);
    put_purpose(&purpose, tool, arguments);
    memory_note_file(scope, clean, spill->data.length, buf_text(&line), buf_text(&purpose));
    return 0;
}

void spill_free(struct spill *spill)
{
    buf_free(&spill->path);
    buf_free(&spill->cut);
    buf_free(&spill->cut_notice);
}
