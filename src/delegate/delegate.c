/* The tool `delegate`: what comes before the loop, and after it. */
#include "delegate/delegate.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/random.h"
#include "base/util.h"
#include "delegate/delegation.h"
#include "delegate/wording.h"
#include "tools/direct/model_text.h"
#include "tools/memory.h"
#include "wire/messages.h"

#define TRACE_ID_SIZE 13

struct delegator {
    struct model *model;
};

static void delegation_free(struct delegation *delegation)
{
    alarm_stop(&delegation->alarm);
    model_line_close(&delegation->line);
    kit_close(&delegation->kit);
    history_free(&delegation->history);
    json_decref(delegation->trace.steps);
    json_decref(delegation->files);
    buf_free(&delegation->words);
}

/* Its time runs from when it has the sandbox, and so not while it waits in line. */
static int prepare(struct delegation *delegation, const char *context, json_t *named,
                   struct error *err)
{
    struct tool_scope *scope = delegation->scope;
    const struct settings *settings = delegation->settings;
    cleanup_buf struct buf opening = {0};
    if (memory_recall(scope, &opening, err) < 0)
        return -1;
    delegation->began_ms = clock_now_ms();
    if (alarm_start(&delegation->alarm, scope->caller.cancel_fd,
                    delegation->began_ms + settings->delegate_timeout_seconds * 1000, err) < 0 ||
        model_line_open(scope->box->delegator->model, &delegation->line, err) < 0 ||
        kit_open(&delegation->kit, scope, named, err) < 0)
        return -1;
    struct kit *kit = &delegation->kit;
    kit->scope.caller.cancel_fd = delegation->alarm.fd;
    kit->scope.purpose = delegation->task;
    kit->scope.on_progress = NULL; /* The caller hears of steps, and not of what they print. */

    if (!delegation_keeps_files(delegation))
        buf_puts(&kit->system, wording_prompt("system_fleeting"));
    if (buf_check(&kit->system, err) < 0)
        return -1;

    buf_puts(&opening, opening.length ? "\n\n" : "");
    kit_advice(kit, &opening);
    if (*context)
        buf_printf(&opening, "Context:\n%s\n\n", context);
    buf_printf(&opening, "Task:\n%s", delegation->task);
    history_init(&delegation->history, kit->system.data, kit->tools, buf_text(&opening),
                 settings->llm_context_max_tokens);
    return buf_check(&opening, err);
}

/* Findings that are too long to return are not lost. */
static void save_findings(struct delegation *delegation, const char *id, struct buf *remarks)
{
    const struct buf *words = &delegation->words;
    cleanup_buf struct buf path = {0};
    struct error ignored;
    buf_printf(&path, "results/answer-%s.txt", id);
    if (path.failed || scope_write_file(delegation->scope, path.data, span_of(words), &ignored) < 0)
        return;
    memory_note_file(&delegation->kit.scope, path.data, words->length, "text", NULL);
    buf_printf(remarks, "\n[The whole answer is in %s/%s.]", SANDBOX_HOME, path.data);
}

static void answer(struct delegation *delegation, const char *id, struct buf *text)
{
    struct buf *remarks = &delegation->kit.remarks;
    size_t room = model_text_room(delegation->settings, text);
    if (delegation->words.length + remarks->length > room && delegation_keeps_files(delegation))
        save_findings(delegation, id, remarks);
    delegation_answer(delegation, room - MIN(room, remarks->length), text);
    buf_puts(text, buf_text(remarks));
}

static void record(struct delegation *delegation, const char *id, const char *findings)
{
    memory_note_episode(delegation->scope, delegation->task, findings);
    int64_t took_ms = clock_now_ms() - delegation->began_ms;
    cleanup_json json_t *trace = json_pack(
        "{s:s, s:s, s:I, s:I}", "id", id, "outcome", outcome_name(delegation->outcome),
        "started_at", (json_int_t)(clock_wall_ms() - took_ms), "milliseconds", (json_int_t)took_ms);
    struct error ignored;
    if (trace_fill(&delegation->trace, delegation->task, delegation->files, trace, &ignored) == 0)
        memory_note_trace(delegation->scope, id, TAKE(trace));
}

static int tool_delegate(struct tool_scope *scope, json_t *arguments, struct tool_result *result,
                         struct error *err)
{
    __attribute__((cleanup(delegation_free))) struct delegation delegation = {
        .scope = scope, .settings = scope->box->settings, .task = "", .files = json_object()};
    const char *context = "";
    json_t *named = NULL;
    char id[TRACE_ID_SIZE];
    if (json_field_string(arguments, "task", &delegation.task, err) < 0 ||
        json_field_string(arguments, "context", &context, err) < 0 ||
        tools_field_patterns(arguments, &named, err) < 0)
        return -1;
    if (!delegation.task[strspn(delegation.task, " \t\r\n")])
        return error_set(err, ERROR_INVALID, "\"task\" is empty");
    if (random_hex(id, sizeof id, err) < 0 || prepare(&delegation, context, named, err) < 0)
        return -1;

    /* From here on it succeeds, however the work ends: a call that fails takes with it a sandbox
     * that it made, and all that was gathered there. */
    delegation_run(&delegation);
    answer(&delegation, id, &result->text);
    record(&delegation, id, buf_text(&result->text));
    const char *reason = delegation_reason(&delegation);
    result->is_error = reason != NULL;
    result->facts =
        json_pack("{s:s, s:s, s:o*}", "trace", id, "outcome", outcome_name(delegation.outcome),
                  "reason", reason ? json_ctext(reason) : NULL);
    return 0;
}

int delegator_open(struct toolbox *box, struct delegator **out, struct error *err)
{
    bool listed = strcmp(box->settings->toolset, "delegating") == 0;
    cleanup_free struct delegator *delegator = calloc(1, sizeof *delegator);
    cleanup_json json_t *definition = NULL;
    *out = NULL;
    if (!delegator)
        return error_no_memory(err);
    if (wording_tool("delegate", &definition, err) < 0 ||
        model_open(box->settings, &delegator->model, err) < 0)
        return -1;
    if (!delegator->model) {
        if (listed)
            log_warn(
                "the delegating toolset lacks its tool `delegate`, since " MODEL_NOT_CONFIGURED);
        return 0;
    }
    box->delegator = *out = TAKE(delegator);
    return toolbox_add_first(box, definition, tool_delegate, listed, err);
}

void delegator_close(struct delegator *delegator)
{
    if (delegator)
        model_close(delegator->model);
    free(delegator);
}
