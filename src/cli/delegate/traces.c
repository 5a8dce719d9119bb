/* Showing a trace. */
#include "cli/delegate/traces.h"

#include <string.h>

#include "base/utf8.h"
#include "cli/output.h"

#define TASK_SHOWN_BYTES 200
#define ARGUMENTS_SHOWN_BYTES 60

static void put_clipped(struct buf *out, const char *text, size_t limit)
{
    size_t length = strnlen(text, limit);
    while (length && utf8_is_continuation(text[length]))
        length--;
    cleanup_buf struct buf start = {0};
    buf_append(&start, text, length);
    utf8_put_printable(out, buf_text(&start));
    buf_puts(out, text[length] ? "..." : "");
}

static long long number(const json_t *object, const char *name)
{
    return json_get_integer(object, name);
}

static double seconds(const json_t *object)
{
    return (double)number(object, "milliseconds") / 1000;
}

static void put_model_step(struct buf *out, const json_t *step)
{
    buf_printf(out, "%8lld %8lld %7lld %7s  model", number(step, "input"),
               number(step, "cache_read"), number(step, "output"), "");
    if (number(step, "shed") || json_is_true(json_object_get(step, "shed")))
        buf_puts(out, " (older steps shed)");
}

static void put_tool_step(struct buf *out, const json_t *step)
{
    buf_printf(out, "%26s", "");
    output_size(out, 7, number(step, "bytes"));
    buf_puts(out, "  ");
    utf8_put_printable(out, json_get_text(step, "name"));
    buf_puts(out, " ");
    put_clipped(out, json_get_text(step, "arguments"), ARGUMENTS_SHOWN_BYTES);
    if (json_is_true(json_object_get(step, "is_error")))
        buf_puts(out, " (error)");
    if (json_is_true(json_object_get(step, "repeated")))
        buf_puts(out, " (repeat, not run)");
    if (*json_get_text(step, "saved_to")) {
        buf_puts(out, " > ");
        utf8_put_printable(out, json_get_text(step, "saved_to"));
    }
}

static void put_steps(struct buf *out, const json_t *trace)
{
    const json_t *steps = json_object_get(trace, "steps");
    buf_printf(out, "%8s %8s %8s %7s %7s  STEP\n", "SECONDS", "INPUT", "CACHED", "OUTPUT",
               "RESULT");
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *step = json_array_get(steps, i);
        buf_printf(out, "%8.2f ", seconds(step));
        if (strcmp(json_get_text(step, "kind"), "model") == 0)
            put_model_step(out, step);
        else
            put_tool_step(out, step);
        buf_puts(out, "\n");
    }
    const json_t *tokens = json_object_get(trace, "tokens");
    buf_printf(out, "%8.2f %8lld %8lld %7lld %7s  in all, over %lld model call(s)", seconds(trace),
               number(tokens, "input"), number(tokens, "cache_read"), number(tokens, "output"), "",
               number(trace, "model_calls"));
    if (number(trace, "steps_left_out"))
        buf_printf(out, "; %lld step(s) are not shown", number(trace, "steps_left_out"));
    buf_puts(out, "\n");
}

void trace_describe(struct buf *out, const json_t *trace)
{
    output_time(out, number(trace, "started_at") / 1000);
    buf_puts(out, "  ");
    utf8_put_printable(out, json_get_text(trace, "outcome"));
    buf_puts(out, "  ");
    put_clipped(out, json_get_text(trace, "task"), TASK_SHOWN_BYTES);
    buf_puts(out, "\n");
    put_steps(out, trace);

    const json_t *receipts = json_object_get(trace, "receipts");
    for (size_t i = 0; i < json_array_size(receipts); i++) {
        const char *path = json_c_string(json_array_get(receipts, i));
        buf_puts(out, "saved: ");
        utf8_put_printable(out, path ? path : "");
        buf_puts(out, "\n");
    }
}
