/* Recording the steps of a delegation. */
#include "delegate/trace.h"

#include <string.h>

#include "base/util.h"
#include "tools/results/excerpt.h"

#define TASK_MAX_BYTES 500
#define FIELD_MAX_BYTES 200

static json_t *clipped(const char *text, size_t limit)
{
    cleanup_buf struct buf kept = {0};
    excerpt_text(&kept, span_of_text(text), limit);
    return json_ctext(buf_text(&kept));
}

static void add_step(struct trace *trace, json_t *step)
{
    if (!trace->steps)
        trace->steps = json_array();
    if (json_array_size(trace->steps) == TRACE_MAX_STEPS) {
        json_array_remove(trace->steps, TRACE_MAX_STEPS / 2);
        trace->steps_left_out++;
    }
    json_array_append_new(trace->steps, step);
}

void trace_model_call(struct trace *trace, const struct model_usage *usage, int shed,
                      int64_t milliseconds)
{
    trace->model_calls++;
    trace->tokens.input += usage->input;
    trace->tokens.output += usage->output;
    trace->tokens.cache_read += usage->cache_read;
    trace->tokens.cache_written += usage->cache_written;
    add_step(trace,
             json_pack("{s:s, s:I, s:I, s:I, s:I, s:o*}", "kind", "model", "milliseconds",
                       (json_int_t)milliseconds, "input", (json_int_t)usage->input, "output",
                       (json_int_t)usage->output, "cache_read", (json_int_t)usage->cache_read,
                       "shed", shed ? json_integer(shed) : NULL));
}

void trace_tool_call(struct trace *trace, const struct kit_call *call, json_t *saved_to,
                     int64_t milliseconds)
{
    add_step(trace,
             json_pack("{s:s, s:o, s:o, s:I, s:I, s:b, s:O*, s:o*}", "kind", "tool", "name",
                       clipped(call->name, FIELD_MAX_BYTES), "arguments",
                       clipped(call->arguments, FIELD_MAX_BYTES), "milliseconds",
                       (json_int_t)milliseconds, "bytes", (json_int_t)call->result.text.length,
                       "is_error", call->result.is_error, "saved_to", saved_to, "repeated",
                       call->repeated ? json_true() : NULL));
}

int trace_fill(const struct trace *trace, const char *task, json_t *files, json_t *entry,
               struct error *err)
{
    json_t *receipts = json_array();
    size_t left = json_object_size(files);
    const char *path;
    json_t *unused;
    json_object_foreach (files, path, unused)
        if (left-- <= TRACE_MAX_RECEIPTS)
            json_array_append_new(receipts, json_string(path));
    const struct model_usage *tokens = &trace->tokens;
    json_t *fields = json_pack(
        "{s:o, s:I, s:{s:I, s:I, s:I, s:I}, s:o, s:I, s:o}", "task", clipped(task, TASK_MAX_BYTES),
        "model_calls", (json_int_t)trace->model_calls, "tokens", "input", (json_int_t)tokens->input,
        "output", (json_int_t)tokens->output, "cache_read", (json_int_t)tokens->cache_read,
        "cache_written", (json_int_t)tokens->cache_written, "receipts", receipts, "steps_left_out",
        (json_int_t)trace->steps_left_out, "steps",
        trace->steps ? json_incref(trace->steps) : json_array());
    return json_object_update_new(entry, fields) < 0 ? error_no_memory(err) : 0;
}
