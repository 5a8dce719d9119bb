/* Running a cell in the scope's sandbox. */
#include "tools/direct/cell.h"

#include <string.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/util.h"
#include "sandbox/native.h"
#include "tools/direct/model_text.h"
#include "tools/direct/relay.h"
#include "tools/direct/report.h"
#include "tools/memory.h"
#include "tools/results/spill.h"
#include "wire/messages.h"

#define PROGRESS_INTERVAL_MS 250
#define PROGRESS_MAX_BYTES 200
#define NOTES_MAX_BYTES (4 * KIB)
/* So that a cell which unpacks an archive does not crowd out every other path. */
#define NOTED_MAX_FILES 20

struct watch {
    const struct tool_scope *scope;
    struct report *report;
    const struct buf *untold; /* the stream that has grown since the last progress, or NULL */
    int64_t quiet_until_ms;
};

static bool is_line_end(char byte)
{
    return byte == '\n' || byte == '\r';
}

static struct span last_line(struct span text)
{
    text = model_text_tail(text, 4 * KIB);
    const char *end = span_end(text);
    while (end > text.data && is_line_end(end[-1]))
        end--;
    const char *start = end;
    while (start > text.data && !is_line_end(start[-1]))
        start--;
    return (struct span){start, (size_t)(end - start)};
}

/* Returns when it next has something to do. */
static int64_t tell_progress(void *context)
{
    struct watch *watch = context;
    if (!watch->untold || !watch->scope->on_progress)
        return NO_DEADLINE;
    if (clock_now_ms() < watch->quiet_until_ms)
        return watch->quiet_until_ms;

    cleanup_buf struct buf line = {0};
    model_text_plain(&line, last_line(span_of(TAKE(watch->untold))));
    buf_truncate(&line, model_text_head(span_of(&line), PROGRESS_MAX_BYTES).length);
    if (line.length)
        scope_progress(watch->scope, -1, 0, line.data);
    watch->quiet_until_ms = clock_now_ms() + PROGRESS_INTERVAL_MS;
    return NO_DEADLINE;
}

static void on_event(void *context, json_t *given)
{
    struct watch *watch = context;
    cleanup_json json_t *event = given;
    const char *type = json_get_text(event, "type");
    report_add(watch->report, event);
    if (strcmp(type, "queued") == 0) {
        cleanup_buf struct buf place = {0};
        buf_printf(&place, "Waiting for a sandbox: number %lld in the queue",
                   (long long)json_get_integer(event, "position"));
        scope_progress(watch->scope, -1, 0, buf_text(&place));
    } else if (strcmp(type, "stdout") == 0 || strcmp(type, "stderr") == 0) {
        watch->untold =
            strcmp(type, "stdout") == 0 ? &watch->report->output : &watch->report->errors;
        tell_progress(watch);
    }
}

code_runner *cell_runner(const struct run_request *request)
{
    const char *language = json_get_text(request->message, "language");
    return strcmp(language, "python") == 0 ? backend_run_python
           : strcmp(language, "bash") == 0 ? backend_run_bash
                                           : sandbox_run;
}

static int run(struct tool_scope *scope, struct run_request *request, struct report *report,
               json_t **reply, struct error *err)
{
    struct watch watch = {.scope = scope, .report = report};
    struct tool_scope watched = *scope;
    watched.caller.on_event = on_event;
    watched.caller.on_wait = tell_progress;
    watched.caller.context = &watch;

    struct sandbox *sandbox;
    cleanup_relay struct relay *relay = NULL;
    if (scope_sandbox(&watched, &sandbox, err) < 0 || relay_open(scope, request, &relay, err) < 0)
        return -1;
    return cell_runner(request)(sandbox, request, &watched.caller, reply, err);
}

/* Appends the line that stands for the middle of an output which is too long. */
static void save_output(struct tool_scope *scope, const struct buf *output, struct buf *mark)
{
    char id[9];
    struct error why;
    cleanup_buf struct buf path = {0};
    int result = random_hex(id, sizeof id, &why);
    if (result == 0) {
        buf_printf(&path, "results/output-%s.txt", id);
        result = buf_check(&path, &why);
    }
    buf_printf(mark, "[... cut here: the output has %zu bytes. ", output->length);
    if (result < 0 || spill_write_file(scope, path.data, span_of(output), &why) < 0) {
        buf_printf(mark, "It could not be saved (%.*s); print less ...]\n",
                   (int)model_text_head(span_of_text(why.message), 120).length, why.message);
        return;
    }
    memory_note_file(scope, path.data, output->length, "text", "the long output of a run");
    buf_printf(mark, "Read or search %s/%s for the rest ...]\n", SANDBOX_HOME, path.data);
}

static void put_output(struct tool_scope *scope, const struct buf *output, size_t room,
                       struct buf *out)
{
    if (output->length < room || !output->length) {
        buf_append(out, buf_text(output), output->length);
        return;
    }
    cleanup_buf struct buf mark = {0};
    save_output(scope, output, &mark);
    room -= MIN(room, mark.length + strlen("\n\n"));
    struct span head = model_text_head(span_of(output), room / 2);
    struct span tail = model_text_tail(span_of(output), room - head.length);
    buf_append(out, head.data, head.length);
    model_text_end_line(out);
    buf_puts(out, buf_text(&mark));
    buf_append(out, tail.data, tail.length);
}

static int describe(struct tool_scope *scope, struct report *report, const json_t *reply,
                    struct tool_result *result, struct error *err)
{
    struct buf *text = &result->text;
    model_text_end_line(text);
    size_t room = model_text_room(scope->box->settings, text);
    cleanup_buf struct buf output = {0};
    cleanup_buf struct buf notes = {0};
    report_put_output(report, reply, &output);
    report_put_notes(report, reply, MIN(room / 2, NOTES_MAX_BYTES), &notes);
    if (buf_check(&output, err) < 0 || buf_check(&notes, err) < 0)
        return -1;

    put_output(scope, &output, room - MIN(room, notes.length), text);
    buf_puts(text, output.length || report->images ? "" : "(no output)");
    model_text_end_line(text);
    buf_append(text, buf_text(&notes), notes.length);
    buf_truncate(text, text->length - (text->length > 0)); /* the last newline */

    result->is_error |= strcmp(json_get_text(reply, "status"), "ok") != 0;
    if (!result->blocks)
        result->blocks = TAKE(report->images);
    else
        json_array_extend(result->blocks, report->images);
    return buf_check(text, err);
}

int cell_run(struct tool_scope *scope, json_t *body, struct tool_result *result, struct error *err)
{
    /* With its session named, a request leaves its kernel running. */
    cleanup_json json_t *in_session = json_copy(body);
    if (json_object_set_new(in_session, "session",
                            json_ctext(scope->session ? scope->session : "")) < 0)
        return error_no_memory(err);

    __attribute__((cleanup(run_request_free))) struct run_request request = {0};
    cleanup_report struct report report = {0};
    cleanup_json json_t *reply = NULL;
    if (run_request_parse(&request, in_session, scope->box->settings, err) < 0 ||
        sandboxes_check_run(scope->box->sandboxes, &request, err) < 0 ||
        run(scope, &request, &report, &reply, err) < 0)
        return -1;
    const json_t *files = json_object_get(reply, "files");
    for (size_t i = 0; i < MIN(json_array_size(files), NOTED_MAX_FILES); i++)
        scope_note_written(scope, json_string_value(json_array_get(files, i)));
    return describe(scope, &report, reply, result, err);
}
