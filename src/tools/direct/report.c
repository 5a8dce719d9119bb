/* A cell's report. */
#include "tools/direct/report.h"

#include <string.h>

#include "base/base64.h"
#include "base/util.h"
#include "tools/direct/model_text.h"

#define NAMES_SHOWN 20
#define NOTES_LEFT_OUT "[more notes were left out]\n"

void report_free(struct report *report)
{
    buf_free(&report->output);
    buf_free(&report->errors);
    json_decref(report->images);
}

/* Code chooses these bytes, and a client may refuse the whole result for one bad block. */
static json_t *image_block(const json_t *data, const char *type, const char *signature)
{
    cleanup_buf struct buf bytes = {0};
    struct error ignored;
    if (base64_decode(data, &bytes, &ignored) < 0 || !starts_with(buf_text(&bytes), signature))
        return NULL;
    return json_pack("{s:s, s:o, s:s}", "type", "image", "data",
                     base64_encode(bytes.data, bytes.length), "mimeType", type);
}

static void add_image(struct report *report, const json_t *result)
{
    const json_t *png = json_object_get(result, "png");
    const json_t *data = png ? png : json_object_get(result, "jpeg");
    if (!data)
        return;
    size_t size = json_string_length(data);
    json_t *block = NULL;
    if (json_array_size(report->images) < REPORT_MAX_IMAGES && size <= REPORT_IMAGE_MAX_BYTES &&
        report->image_bytes + size <= REPORT_IMAGES_MAX_BYTES)
        block = png ? image_block(data, "image/png", "\x89PNG\r\n\x1a\n")
                    : image_block(data, "image/jpeg", "\xff\xd8\xff");
    if (block && !report->images)
        report->images = json_array();
    if (json_array_append_new(report->images, block) == 0)
        report->image_bytes += size;
    else
        report->images_left_out++;
}

/* The text of display(Markdown(...)) and its like is only the name of the class. */
static struct span value_of(const json_t *result)
{
    static const char *const formats[] = {"markdown", "latex", "json", "html"};
    struct span text = span_of_field(result, "text");
    bool says_nothing = !text.length || starts_with(text.data, "<IPython.");
    for (size_t i = 0; says_nothing && i < ARRAY_SIZE(formats); i++)
        if (json_object_get(result, formats[i]))
            return span_of_field(result, formats[i]);
    return text;
}

static void put_lines(struct buf *out, struct span text)
{
    model_text_end_line(out);
    buf_append(out, text.data, text.length);
    model_text_end_line(out);
}

void report_add(struct report *report, const json_t *event)
{
    const char *type = json_get_text(event, "type");
    struct span text = span_of_field(event, "text");
    if (strcmp(type, "stdout") == 0) {
        buf_append(&report->output, text.data, text.length);
    } else if (strcmp(type, "stderr") == 0) {
        buf_append(&report->errors, text.data, text.length);
    } else if (strcmp(type, "result") == 0) {
        put_lines(&report->output, value_of(event));
        add_image(report, event);
    }
}

static bool has_status(const json_t *reply, const char *status)
{
    return strcmp(json_get_text(reply, "status"), status) == 0;
}

static bool was_stopped(const json_t *reply)
{
    return has_status(reply, "timeout") || has_status(reply, "killed") ||
           strcmp(json_get_text(json_object_get(reply, "error"), "name"), "Interrupted") == 0;
}

static void put_exception(struct buf *out, const json_t *reply)
{
    const json_t *error = json_object_get(reply, "error");
    struct span traceback = span_of_field(error, "traceback");
    const char *name = json_get_text(error, "name");
    if (traceback.length) {
        put_lines(out, traceback);
    } else if (*name && !was_stopped(reply) && strcmp(name, "ExitStatus") != 0) {
        model_text_end_line(out);
        buf_printf(out, "%s: %s\n", name, json_get_text(error, "value"));
    }
}

void report_put_output(const struct report *report, const json_t *reply, struct buf *out)
{
    cleanup_buf struct buf coloured = {0};
    buf_append(&coloured, buf_text(&report->output), report->output.length);
    if (report->errors.length) {
        model_text_end_line(&coloured);
        buf_puts(&coloured, "[stderr]\n");
        model_text_settled(&coloured, span_of(&report->errors));
    }
    put_exception(&coloured, reply);
    model_text_plain(out, span_of(&coloured));
    out->failed |= coloured.failed || report->output.failed || report->errors.failed;
}

static void put_names(struct buf *out, const char *title, const json_t *names)
{
    size_t count = json_array_size(names);
    if (!count)
        return;
    buf_printf(out, "[%s", title);
    for (size_t i = 0; i < MIN(count, NAMES_SHOWN); i++)
        buf_printf(out, "%s %s", i ? "," : ":", json_string_value(json_array_get(names, i)));
    if (count > NAMES_SHOWN)
        buf_printf(out, " and %zu more", count - NAMES_SHOWN);
    buf_puts(out, "]\n");
}

void report_put_notes(const struct report *report, const json_t *reply, size_t room,
                      struct buf *out)
{
    cleanup_buf struct buf notes = {0};
    const json_t *error = json_object_get(reply, "error");
    const json_t *notices = json_object_get(reply, "notices");
    if (was_stopped(reply))
        buf_printf(&notes, "[%s: %s]\n", json_get_text(error, "name"),
                   json_get_text(error, "value"));
    if (json_get_integer(reply, "exit_code"))
        buf_printf(&notes, "[exit code %lld]\n", (long long)json_get_integer(reply, "exit_code"));
    put_names(&notes, "variables lost", json_object_get(reply, "lost"));
    for (size_t i = 0; i < json_array_size(notices); i++)
        buf_printf(&notes, "[%s]\n", json_string_value(json_array_get(notices, i)));
    if (report->images_left_out)
        buf_printf(&notes,
                   "[%zu image(s) left out: a call shows %d valid PNG or JPEG images, of up to "
                   "%zu MiB each and %zu MiB in all]\n",
                   report->images_left_out, REPORT_MAX_IMAGES, REPORT_IMAGE_MAX_BYTES / 4 * 3 / MIB,
                   REPORT_IMAGES_MAX_BYTES / 4 * 3 / MIB);
    put_names(&notes, "files created or changed", json_object_get(reply, "files"));

    struct span kept = span_of(&notes);
    if (notes.length > room)
        kept = model_text_head(kept, room - MIN(room, sizeof NOTES_LEFT_OUT));
    buf_append(out, kept.data, kept.length);
    model_text_end_line(out);
    buf_puts(out, kept.length < notes.length ? NOTES_LEFT_OUT : "");
    out->failed |= notes.failed;
}
