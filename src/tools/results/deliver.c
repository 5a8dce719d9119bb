/* Deciding where a result goes. The model has no say: given one, it saved what it needed to read
 * and fetched it again. */
#include "tools/results/deliver.h"

#include <string.h>

#include "base/base64.h"
#include "base/settings.h"
#include "base/util.h"
#include "tools/results/excerpt.h"
#include "tools/results/spill.h"

/* Prose has about four, and dense JSON nearer two. */
#define BYTES_PER_TOKEN 3
/* An error this short is never hidden in a file, and this much is shown past the budget. */
#define SHORT_BYTES 2000
/* Of base64, for a result's images together. Other media count as text would. */
#define IMAGES_MAX_BYTES MIB
#define MEDIA_MAX_INLINE 20
#define MEDIA_MAX_FILES 20
#define CUT_NOTICE_BYTES 450
#define REASON_BYTES 200

struct delivery {
    struct tool_scope *scope;
    const char *tool;
    const json_t *arguments;
    const struct answer *answer;
    struct shape shapes[DATA_COUNT];
    const struct shape *main; /* the one that the receipt is about */
    size_t max_rows, max_bytes, head_bytes;
    struct tool_result *result;
};

static bool spend(struct delivery *delivery, size_t bytes)
{
    return scope_spend_inline(delivery->scope, (int64_t)howmany(bytes, BYTES_PER_TOKEN));
}

static void start_line(struct buf *text)
{
    buf_puts(text, text->length ? "\n" : "");
}

/* The one with too many rows, or else the largest. */
static void find_shapes(struct delivery *delivery)
{
    const struct shape *best = delivery->shapes;
    for (size_t i = 0; i < DATA_COUNT; i++) {
        struct shape *shape = &delivery->shapes[i];
        shape_find(delivery->answer->data[i], shape);
        bool by_rows =
            MAX(shape->rows, best->rows) > delivery->max_rows && shape->rows != best->rows;
        if (by_rows ? shape->rows > best->rows : shape->data.length > best->data.length)
            best = shape;
    }
    delivery->main = best;
}

static bool is_empty(const struct delivery *delivery)
{
    const struct answer *answer = delivery->answer;
    for (size_t i = 0; i < DATA_COUNT; i++)
        if (answer->data[i].length && !shape_is_empty(&delivery->shapes[i]))
            return false;
    return delivery->main->data.length && !answer->is_error && !answer->remark.length &&
           !answer->has_media;
}

/* Code cannot be told that its value was cut, so past the bounds it gets an error instead. */
static void give_to_cell(struct delivery *delivery)
{
    const struct answer *answer = delivery->answer;
    struct tool_result *result = delivery->result;
    const struct shape *shape = &delivery->shapes[DATA_STRUCTURED];
    if (!shape->data.length || (answer->is_error && answer->text.length))
        shape = &delivery->shapes[answer->data[DATA_TEXT].length ? DATA_TEXT : DATA_LINKS];

    struct span value = shape->format == FORMAT_JSON ? shape->value : shape->data;
    bool is_json = shape->format == FORMAT_JSON && !answer->is_error;
    if (answer->has_media && !answer->is_error && !answer->data[DATA_STRUCTURED].length) {
        value = answer->content;
        is_json = true;
    } else if (!is_json && answer->remark.length && !answer->source.whole.length &&
               shape == &delivery->shapes[DATA_TEXT]) {
        value = span_of(&answer->text);
    }

    cleanup_buf struct buf why = {0};
    if (answer->is_error)
        excerpt_text(&why, value, delivery->max_bytes);
    else if (value.length > RESULT_FILE_MAX_BYTES)
        buf_printf(&why, "the result has %zu bytes, and the limit is %zu; narrow or page the call",
                   value.length, RESULT_FILE_MAX_BYTES);
    else if (shape->rows > RESULT_FILE_MAX_ROWS)
        buf_printf(&why, "the result has %zu rows, and the limit is %d; narrow or page the call",
                   shape->rows, RESULT_FILE_MAX_ROWS);
    result->is_error |= why.length > 0;
    if (is_json && !result->is_error)
        buf_append(&result->text, value.data, value.length);
    else
        json_scan_escape(&result->text, result->is_error ? span_of(&why) : value);
}

/* Appends why a file could not be written, unless nobody is left to be told. */
static int explain(const struct delivery *delivery, const struct error *cause, struct buf *out,
                   struct error *err)
{
    if (cause->kind == ERROR_CANCELLED) {
        *err = *cause;
        return -1;
    }
    buf_puts(out, scope_has_sandbox(delivery->scope) ? "it could not be saved: "
                                                     : "there is no sandbox to save it in: ");
    excerpt_text(out, span_of_text(cause->message), REASON_BYTES);
    return 0;
}

static int give_cut(struct delivery *delivery, const struct error *cause, struct error *err)
{
    cleanup_buf struct buf reason = {0};
    if (explain(delivery, cause, &reason, err) < 0)
        return -1;
    const struct shape *whole = delivery->main;
    struct buf *text = &delivery->result->text;
    size_t room = delivery->max_bytes - CUT_NOTICE_BYTES;
    /* A byte that is not UTF-8 will become three. */
    room /= whole->is_utf8 ? 1 : 3;
    struct shape kept = *whole;
    shape_cut(&kept, delivery->max_rows, room, text);
    if (!spend(delivery, text->length)) {
        kept = *whole;
        buf_truncate(text, 0);
        shape_cut(&kept, delivery->max_rows, MIN(room, SHORT_BYTES), text);
    }
    size_t length = text->length;
    buf_puts(text, "\n[Truncated to ");
    spill_tell_cut(text, whole, &kept, length);
    for (size_t i = 0; i < DATA_COUNT; i++)
        if (&delivery->shapes[i] != whole && delivery->shapes[i].data.length)
            buf_printf(text, ", less another part of %zu bytes", delivery->shapes[i].data.length);
    buf_printf(
        text, ". The result is too large to return, and %s. Narrow or page the call for the rest.]",
        buf_text(&reason));
    return 0;
}

static int save(struct delivery *delivery, const struct spill *spill, struct error *err)
{
    return spill_write(spill, delivery->scope, delivery->tool, delivery->arguments, err);
}

/* What came beside the main data is quoted if it is short, and else gets a file of its own. */
static int save_others(struct delivery *delivery, json_t *extra, struct error *err)
{
    cleanup_buf struct buf message = {0};
    cleanup_json json_t *files = json_array();
    excerpt_text(&message, span_of(&delivery->answer->remark), 2 * REMARK_MAX_BYTES);
    for (size_t i = 0; i < DATA_COUNT; i++) {
        const struct shape *shape = &delivery->shapes[i];
        cleanup_spill struct spill spill = {0};
        if (shape == delivery->main || !shape->data.length)
            continue;
        if (message.length + shape->data.length <= REMARK_MAX_BYTES) {
            start_line(&message);
            excerpt_text(&message, shape->data, 2 * REMARK_MAX_BYTES);
            continue;
        }
        if (spill_plan(&spill, delivery->tool, shape, NULL, err) < 0 ||
            save(delivery, &spill, err) < 0)
            return -1;
        json_array_append_new(files, json_sprintf("%s%s", spill.path.data,
                                                  spill.cut_notice.length ? " (truncated)" : ""));
    }
    if (message.length)
        json_object_set_new(extra, "message", json_text(message.data, message.length));
    if (json_array_size(files))
        json_object_set(extra, "also_saved", files);
    return 0;
}

/* Returns 1 if the data went to a file or was cut, and 0 if it is to go inline. */
static int spill_if_large(struct delivery *delivery, struct error *err)
{
    const struct answer *answer = delivery->answer;
    bool large = delivery->main->rows > delivery->max_rows || answer->bytes > delivery->max_bytes;
    if (answer->is_error && answer->bytes <= MIN(SHORT_BYTES, delivery->max_bytes)) {
        spend(delivery, answer->bytes);
        return 0;
    }
    if (!large && spend(delivery, answer->bytes))
        return 0;

    cleanup_spill struct spill spill = {0};
    const struct block *source =
        delivery->main == &delivery->shapes[DATA_TEXT] ? &answer->source : NULL;
    if (spill_plan(&spill, delivery->tool, delivery->main, source, err) < 0)
        return -1;
    if (!large) {
        cleanup_buf struct buf receipt = {0};
        spill_receipt(&spill, NULL, delivery->head_bytes, &receipt);
        if (answer->bytes <= receipt.length)
            return 0;
    }
    struct error cause;
    cleanup_json json_t *extra = json_object();
    if (!large)
        json_object_set_new(extra, "reason", json_string("the budget for inline results is spent"));
    if (save(delivery, &spill, &cause) < 0 || save_others(delivery, extra, &cause) < 0) {
        if (!large && answer->bytes <= SHORT_BYTES && cause.kind != ERROR_CANCELLED)
            return 0;
        return give_cut(delivery, &cause, err) < 0 ? -1 : 1;
    }
    spill_receipt(&spill, extra, delivery->head_bytes, &delivery->result->text);
    return 1;
}

static int save_media(struct delivery *delivery, const struct block *block, struct error *err)
{
    cleanup_json json_t *base64 = excerpt_tree(block->base64);
    cleanup_buf struct buf bytes = {0};
    if (base64_decode(base64, &bytes, err) < 0)
        return -1;
    struct shape shape;
    shape_find(span_of(&bytes), &shape);
    if (!shape.has_rows && bytes.length > RESULT_FILE_MAX_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "a result file has at most %zu bytes",
                         RESULT_FILE_MAX_BYTES);
    if (!shape.has_rows && !shape.is_utf8)
        shape.format = FORMAT_BINARY;

    cleanup_spill struct spill spill = {0};
    if (spill_plan(&spill, delivery->tool, &shape, block, err) < 0 ||
        save(delivery, &spill, err) < 0)
        return -1;
    start_line(&delivery->result->text);
    spill_receipt(&spill, NULL, 0, &delivery->result->text);
    return 0;
}

static int add_block(struct tool_result *result, const struct block *block, struct error *err)
{
    if (!result->blocks)
        result->blocks = json_array();
    return json_array_append_new(result->blocks, excerpt_tree(block->whole)) < 0
               ? error_no_memory(err)
               : 0;
}

/* Passes on the blocks that fit, and saves the media that do not. Returns how many did not. */
static int give_blocks(struct delivery *delivery, bool only_media, struct error *err)
{
    const struct buf *blocks = &delivery->answer->blocks;
    struct buf *text = &delivery->result->text;
    cleanup_buf struct buf reason = {0};
    size_t image_room = IMAGES_MAX_BYTES, other_room = delivery->max_bytes;
    int shown = 0, large = 0, saved = 0;
    for (size_t i = 0; i < BUF_COUNT(blocks, struct block); i++) {
        const struct block *block = &BUF_ITEMS(blocks, struct block)[i];
        size_t *room = block->is_image ? &image_room : &other_room;
        struct error cause;
        if (!block->base64.length) {
            if (!only_media && add_block(delivery->result, block, err) < 0)
                return -1;
        } else if (block->whole.length <= *room && shown < MEDIA_MAX_INLINE) {
            *room -= block->whole.length;
            shown++;
            if (add_block(delivery->result, block, err) < 0)
                return -1;
        } else if (++large > MEDIA_MAX_FILES) {
            continue;
        } else if (save_media(delivery, block, &cause) == 0) {
            saved++;
        } else {
            buf_truncate(&reason, 0);
            if (explain(delivery, &cause, &reason, err) < 0)
                return -1;
        }
    }
    if (saved < large) {
        if (!reason.length)
            buf_printf(&reason, "only %d are saved from one result", MEDIA_MAX_FILES);
        start_line(text);
        buf_printf(text,
                   "[Images, audio or blobs left out: %d. Each is too large to return, and %s.]",
                   large - saved, buf_text(&reason));
    }
    return large;
}

static int give_to_model(struct delivery *delivery, struct error *err)
{
    const struct answer *answer = delivery->answer;
    struct tool_result *result = delivery->result;
    int spilled = spill_if_large(delivery, err);
    if (spilled < 0)
        return -1;
    if (!spilled) {
        /* Many hosts show a model only the text. */
        struct span text = span_of(&answer->text);
        if (!text.length && !answer->blocks.length)
            text = delivery->main->data;
        buf_append(&result->text, text.data, text.length);
    }
    int withheld = give_blocks(delivery, spilled, err);
    if (withheld < 0)
        return -1;
    if (!spilled && answer->structured.length && !(withheld && answer->echoes_media) &&
        !(result->structured = excerpt_tree(answer->structured)))
        return error_no_memory(err);
    return 0;
}

int result_deliver(struct tool_scope *scope, const char *tool, const json_t *arguments,
                   const struct buf *answer, struct tool_result *result, struct error *err)
{
    const struct settings *settings = scope->box->settings;
    cleanup_answer struct answer parts = {0};
    if (answer_read(span_of(answer), &parts, err) < 0)
        return -1;
    struct delivery delivery = {
        .scope = scope,
        .tool = tool,
        .arguments = arguments,
        .answer = &parts,
        .max_rows = (size_t)settings->tool_result_max_rows,
        .max_bytes = (size_t)settings->max_output_bytes,
        .head_bytes = (size_t)MIN(settings->preview_max_bytes, settings->max_output_bytes / 2),
        .result = result,
    };
    find_shapes(&delivery);
    result->is_error = parts.is_error;
    result->empty = is_empty(&delivery);
    if (scope->reach == REACH_CELL)
        give_to_cell(&delivery);
    else if (give_to_model(&delivery, err) < 0)
        return -1;
    return buf_check(&result->text, err);
}
