/* A Python cell, by the interpreter's /execute. Its reply is one JSON object a line. The protocol
 * has no timeout and no interrupt: the provider interrupts a cell whose connection closes. */
#include <string.h>

#include "base/util.h"
#include "sandbox/e2b/call.h"
#include "sandbox/e2b/output.h"

/* The start of a line that is too long to keep, which is enough to tell its type. */
#define LINE_START_BYTES 64
#define LONGEST_ESCAPE 6 /* bytes of JSON for one of text */

struct cell {
    struct output *output;
    size_t line_limit;
    struct buf line;
    bool overlong;
    bool text_dropped;
    bool ended;
};

static void cell_free(struct cell *cell)
{
    buf_free(&cell->line);
}

static int on_overlong_line(struct cell *cell, struct error *err)
{
    const char *start = buf_text(&cell->line);
    if (strstr(start, "\"result\""))
        output_result(cell->output, NULL, 0);
    else if (strstr(start, "\"error\""))
        output_error(cell->output, "Error", "the exception is too large to show", "");
    else if (strstr(start, "\"stdout\"") || strstr(start, "\"stderr\""))
        cell->text_dropped = true;
    else
        return remote_malformed(err, "a longer line than it may");
    return 0;
}

static int on_line(struct cell *cell, struct error *err)
{
    cleanup_json json_t *line = NULL;
    if (buf_check(&cell->line, err) < 0)
        return -1;
    if (cell->overlong)
        return on_overlong_line(cell, err);
    if (json_parse_object(buf_text(&cell->line), cell->line.length, &line, err) < 0)
        return remote_malformed(err, "a line that is not a JSON object");

    const char *type = json_get_text(line, "type");
    const json_t *text = json_object_get(line, "text");
    bool is_stderr = strcmp(type, "stderr") == 0;
    if ((is_stderr || strcmp(type, "stdout") == 0) && json_is_string(text))
        output_text(cell->output, is_stderr, json_string_value(text), json_string_length(text));
    else if (strcmp(type, "result") == 0)
        output_result(cell->output, line, cell->line.length);
    else if (strcmp(type, "error") == 0)
        output_error(cell->output, json_get_text(line, "name"), json_get_text(line, "value"),
                     json_get_text(line, "traceback"));
    cell->ended = strcmp(type, "end_of_execution") == 0;
    return 0;
}

static int on_data(void *context, const char *data, size_t length, struct error *err)
{
    struct cell *cell = context;
    for (const char *end = data + length; data < end && !cell->ended;) {
        const char *newline = memchr(data, '\n', (size_t)(end - data));
        if (!cell->overlong)
            buf_append(&cell->line, data, (size_t)((newline ? newline : end) - data));
        if (cell->line.length > cell->line_limit) {
            cell->overlong = true;
            buf_truncate(&cell->line, LINE_START_BYTES);
        }
        if (!newline)
            break;
        if (on_line(cell, err) < 0)
            return -1;
        buf_truncate(&cell->line, 0);
        cell->overlong = false;
        data = newline + 1;
    }
    return cell->ended || output_must_stop(cell->output);
}

static int on_wait(void *context, struct error *err)
{
    (void)err;
    return output_must_stop(((struct cell *)context)->output);
}

int remote_execute(struct remote_sandbox *sandbox, const json_t *message, struct output *output,
                   struct error *err)
{
    __attribute__((cleanup(cell_free))) struct cell cell = {
        .output = output,
        .line_limit = MAX(output->result_room, LONGEST_ESCAPE * output->limit) + MIB};
    struct remote_call call = {.remote = sandbox->remote,
                               .sandbox = sandbox,
                               .port = REMOTE_PORT_INTERPRETER,
                               .method = "POST",
                               .path = "/execute",
                               .patience_ms = output->timeout_ms + REMOTE_PATIENCE_MS,
                               .on_data = on_data,
                               .on_wait = on_wait,
                               .context = &cell};
    json_t *request = json_pack("{s:O, s:O*}", "code", json_object_get(message, "code"), "env_vars",
                                json_object_get(message, "env"));
    if (remote_call_json(&call, request, NULL, err) < 0)
        return -1;
    if (!cell.ended && !output->stopped)
        return error_set(err, ERROR_LOST, "the e2b provider did not say how the code ended");

    output->truncated |= cell.text_dropped;
    if (cell.text_dropped)
        json_push_text(output->notices,
                       "Output that came in one piece of more than %zu bytes was left out.",
                       cell.line_limit);
    return 0;
}
