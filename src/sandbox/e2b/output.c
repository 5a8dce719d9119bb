/* A remote run's output and reply. */
#include "sandbox/e2b/output.h"

#include <string.h>

#include "base/clock.h"
#include "base/util.h"
#include "sandbox/e2b/call.h"
#include "wire/messages.h"

#define ERROR_FIELD_MAX_BYTES MIB

static const char *const stream_names[2] = {"stdout", "stderr"};

struct output output_start(const json_t *limits, const struct caller *caller)
{
    size_t limit = (size_t)json_get_integer(limits, "output_bytes");
    int64_t timeout_ms = json_get_integer(limits, "timeout_ms");
    struct output_stream empty = {.head_room = limit - limit / 4};
    return (struct output){.caller = caller,
                           .timeout_ms = timeout_ms,
                           .deadline_ms = clock_now_ms() + timeout_ms,
                           .streams = {empty, empty},
                           .limit = limit,
                           .result_room = (size_t)json_get_integer(limits, "result_bytes"),
                           .results = json_array(),
                           .notices = json_array()};
}

void output_free(struct output *output)
{
    for (size_t i = 0; i < ARRAY_SIZE(output->streams); i++) {
        buf_free(&output->streams[i].text);
        buf_free(&output->streams[i].tail);
    }
    json_decref(output->results);
    json_decref(output->notices);
    json_decref(output->error);
}

bool output_must_stop(struct output *output)
{
    if (!output->stopped)
        output->stopped = clock_now_ms() >= output->deadline_ms ? OUTPUT_TIMEOUT
                          : remote_caller_left(output->caller)  ? OUTPUT_INTERRUPT
                                                                : OUTPUT_NOT_STOPPED;
    return output->stopped != OUTPUT_NOT_STOPPED;
}

static json_t *as_string(const struct buf *text)
{
    return text->failed ? NULL : json_stringn_nocheck(buf_text(text), text->length);
}

static void pass_on(struct output *output, size_t which)
{
    const struct caller *caller = output->caller;
    struct buf *text = &output->streams[which].text;
    if (!caller->on_event || !text->length)
        return;
    json_t *event = json_pack("{s:s, s:o}", "type", stream_names[which], "text", as_string(text));
    buf_truncate(text, 0);
    text->failed |= !event;
    if (event)
        caller->on_event(caller->context, event);
}

static void trim_tail(struct output_stream *stream, size_t size)
{
    if (stream->tail.length > size)
        buf_consume(&stream->tail, stream->tail.length - size);
}

void output_text(struct output *output, bool is_stderr, const char *data, size_t length)
{
    struct output_stream *stream = &output->streams[is_stderr];
    size_t head = MIN(length, stream->head_room);
    stream->head_room -= head;
    text_stream_add(&stream->decoder, data, head, &stream->text);
    pass_on(output, is_stderr);

    stream->beyond += length - head;
    buf_append(&stream->tail, data + head, length - head);
    /* Only once it has doubled, so that the moving takes linear time. */
    if (stream->tail.length > output->limit / 2)
        trim_tail(stream, output->limit / 4);
}

static void end_stream(struct output *output, size_t which)
{
    struct output_stream *stream = &output->streams[which];
    trim_tail(stream, output->limit / 4);
    if (stream->beyond > stream->tail.length) {
        text_stream_cut(&stream->decoder, (int64_t)(stream->beyond - stream->tail.length),
                        &stream->text);
        output->truncated = true;
    }
    text_stream_add(&stream->decoder, buf_text(&stream->tail), stream->tail.length, &stream->text);
    text_stream_end(&stream->decoder, &stream->text);
    stream->text.failed |= stream->tail.failed;
    pass_on(output, which);
}

void output_result(struct output *output, const json_t *line, size_t size)
{
    static const char *const formats[] = {"text", "html", "markdown", "latex",
                                          "svg",  "png",  "jpeg",     "pdf"};
    if (!line || size > output->result_room || output->result_count == MESSAGE_MAX_RESULTS) {
        output->results_dropped++;
        return;
    }
    output->result_room -= size;
    output->result_count++;

    const struct caller *caller = output->caller;
    json_t *result =
        json_pack("{s:s*, s:b}", "type", caller->on_event ? "result" : NULL, "is_main_result",
                  json_is_true(json_object_get(line, "is_main_result")));
    for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
        if (json_is_string(json_object_get(line, formats[i])))
            json_object_set(result, formats[i], json_object_get(line, formats[i]));
    /* E2B gives the value itself, and our replies its text. */
    const json_t *value = json_object_get(line, "json");
    cleanup_free char *text = json_is_null(value) ? NULL : json_dumps(value, JSON_ENCODE_ANY);
    if (text)
        json_object_set_new(result, "json", json_ctext(text));

    if (result && caller->on_event)
        caller->on_event(caller->context, result);
    else
        json_array_append_new(output->results, result);
}

static json_t *error_field(const char *text)
{
    return json_text(text, strnlen(text, ERROR_FIELD_MAX_BYTES));
}

void output_error(struct output *output, const char *name, const char *value, const char *traceback)
{
    json_decref(output->error);
    output->error = json_pack("{s:o, s:o, s:o}", "name", error_field(*name ? name : "Error"),
                              "value", error_field(value), "traceback", error_field(traceback));
    output->streams[0].text.failed |= !output->error; /* Or the run would pass for a success. */
}

static void explain_stop(struct output *output)
{
    cleanup_buf struct buf why = {0};
    buf_printf(&why,
               "the code ran for longer than %g s (timeout_seconds, or "
               "SANDBOX_CELL_TIMEOUT_SECONDS)",
               (double)output->timeout_ms / 1000);
    if (output->stopped == OUTPUT_TIMEOUT)
        output_error(output, "Timeout", buf_text(&why), "");
    else
        output_error(output, "Interrupted", "the caller interrupted it", "");
    output->killed = output->has_exit_code = false;
}

int output_finish(struct output *output, json_t **out, struct error *err)
{
    if (output->stopped)
        explain_stop(output);
    if (output->results_dropped)
        json_push_text(output->notices,
                       "%zu result(s) were left out: a cell may return %d, within "
                       "SANDBOX_CELL_RESULT_BYTES.",
                       output->results_dropped, MESSAGE_MAX_RESULTS);
    const char *status = output->stopped == OUTPUT_TIMEOUT ? "timeout"
                         : output->killed                  ? "killed"
                         : output->error                   ? "error"
                                                           : "ok";
    bool whole = !output->caller->on_event;
    cleanup_json json_t *reply = json_pack("{s:s}", "status", status);
    int failed = 0;
    for (size_t which = 0; which < ARRAY_SIZE(output->streams); which++) {
        const struct buf *text = &output->streams[which].text;
        end_stream(output, which);
        failed |=
            whole ? json_object_set_new(reply, stream_names[which], as_string(text)) : text->failed;
    }
    failed |= json_object_update_new(
        reply, json_pack("{s:b, s:o*, s:O*, s:O?, s:[], s:[], s:O}", "truncated",
                         output->truncated || output->results_dropped, "exit_code",
                         output->has_exit_code ? json_integer(output->exit_code) : NULL, "results",
                         whole ? output->results : NULL, "error", output->error, "files", "lost",
                         "notices", output->notices));
    if (failed)
        return error_no_memory(err);
    *out = TAKE(reply);
    return 0;
}
