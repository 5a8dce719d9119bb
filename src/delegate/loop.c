/* The loop: ask the model, run its calls, and ask again. */
#include <string.h>

#include "base/clock.h"
#include "base/util.h"
#include "delegate/budget.h"
#include "delegate/delegation.h"
#include "delegate/wording.h"
#include "session/ledger.h"
#include "tools/results/excerpt.h"

/* Outside a turn, the memo lasts as long as the call. */
#define MEMO_TOKENS "model tokens"

#define CALLS_MAX_PER_REPLY 64
/* Replies in a row: that go on repeating after the notice, and that are empty or cut. */
#define IGNORED_NOTICES_MAX 3
#define USELESS_REPLIES_MAX 3
#define PROGRESS_MAX_BYTES 160

struct loop {
    struct delegation *delegation;
    const char *correction; /* the prompt that says why its last reply was dropped, or NULL */
    int useless_replies;
    int notices_given;
};

static enum outcome interruption(const struct delegation *delegation)
{
    return alarm_is_cancelled(&delegation->alarm)            ? OUTCOME_CANCELLED
           : clock_now_ms() >= delegation->alarm.deadline_ms ? OUTCOME_TIMEOUT
                                                             : OUTCOME_NONE;
}

/* For a step that has filled delegation->failure. */
static enum outcome failure(const struct delegation *delegation)
{
    enum outcome cause = interruption(delegation);
    return cause ? cause : OUTCOME_FAILED;
}

static void tell(const struct delegation *delegation, const char *what, const char *detail)
{
    cleanup_buf struct buf line = {0};
    excerpt_text(&line, span_of_text(what), PROGRESS_MAX_BYTES);
    buf_puts(&line, *detail ? " " : "");
    excerpt_text(&line, span_of_text(detail), PROGRESS_MAX_BYTES);
    for (size_t i = 0; i < line.length; i++)
        if ((unsigned char)line.data[i] < ' ')
            line.data[i] = ' ';
    scope_progress(delegation->scope, -1, 0, buf_text(&line));
}

static void tell_retry(void *delegation, const char *why, int64_t wait_ms)
{
    cleanup_buf struct buf what = {0};
    buf_printf(&what, "Asking the model again in %.1f s:", (double)wait_ms / 1000);
    tell(delegation, buf_text(&what), why);
}

/* Read anew for each call, since parallel steps spend from it too. */
static struct budget read_budget(const struct delegation *delegation)
{
    cleanup_json json_t *spent = visit_memo_get(scope_visit(delegation->scope), MEMO_TOKENS);
    return (struct budget){delegation->settings->llm_token_budget, json_integer_value(spent),
                           delegation->alarm.deadline_ms - delegation->began_ms,
                           clock_now_ms() - delegation->began_ms};
}

static int ask(struct delegation *delegation, const struct buf *note, bool no_calls, int shed,
               struct model_reply *reply, struct error *err)
{
    cleanup_json json_t *messages = history_messages(&delegation->history);
    if (!messages)
        return error_no_memory(err);
    struct model_request request = {.system = delegation->kit.system.data,
                                    .tools = delegation->kit.tools,
                                    .messages = messages,
                                    .note = note->length ? note->data : NULL,
                                    .no_calls = no_calls,
                                    .deadline_ms = delegation->alarm.deadline_ms,
                                    .cancel_fd = delegation->alarm.fd,
                                    .on_retry = tell_retry,
                                    .context = delegation};
    int64_t began_ms = clock_now_ms();
    if (model_ask(delegation->line, &request, reply, err) < 0)
        return -1;

    const struct model_usage *usage = &reply->usage;
    trace_model_call(&delegation->trace, usage, shed, clock_now_ms() - began_ms);
    if (reply->stop == MODEL_OVERFLOW)
        return history_overflowed(&delegation->history)
                   ? 0
                   : error_wrap(err, "the model's context is too small for the task and its tools");
    visit_spend(scope_visit(delegation->scope), MEMO_TOKENS, usage->input + usage->output,
                INT64_MAX);
    if (!usage->estimated)
        history_correct(&delegation->history, usage->input);
    return 0;
}

/* Appends its result to `messages`, whatever happens. With a `refusal` it is not run. */
static enum outcome run_call(struct delegation *delegation, const json_t *asked,
                             const char *refusal, json_t *messages, json_t *files)
{
    struct kit_call call = {.name = json_get_text(asked, "name"),
                            .arguments = json_get_text(asked, "arguments")};
    cleanup_json json_t *written = json_array();
    int64_t began_ms = clock_now_ms();
    int result = 0;
    if (refusal) {
        buf_puts(&call.result.text, refusal);
        call.result.is_error = true;
    } else {
        tell(delegation, call.name, call.arguments);
        delegation->kit.scope.written = written;
        result = kit_call(&delegation->kit, &call, &delegation->failure);
        delegation->kit.scope.written = NULL;
    }
    trace_tool_call(&delegation->trace, &call, json_array_get(written, 0),
                    clock_now_ms() - began_ms);
    json_array_extend(files, written);
    json_array_append_new(messages,
                          json_pack("{s:s, s:s, s:o, s:b}", "role", "tool", "id",
                                    json_get_text(asked, "id"), "text",
                                    json_text(buf_text(&call.result.text), call.result.text.length),
                                    "is_error", call.result.is_error));
    tool_result_free(&call.result);
    return result < 0 ? failure(delegation) : interruption(delegation);
}

static void note_files(struct delegation *delegation, const json_t *files)
{
    for (size_t i = 0; i < json_array_size(files); i++) {
        const char *path = json_string_value(json_array_get(files, i));
        json_object_del(delegation->files, path);
        json_object_set_new(delegation->files, path, json_true());
    }
}

/* In order, since one may read what another wrote, and all share one kernel. */
static enum outcome run_calls(struct delegation *delegation, const struct model_reply *reply)
{
    const json_t *calls = json_object_get(reply->message, "calls");
    cleanup_json json_t *messages = json_pack("[O]", reply->message);
    cleanup_json json_t *files = json_array();
    enum outcome outcome = interruption(delegation);
    for (size_t i = 0; !outcome && i < json_array_size(calls); i++) {
        const char *refusal = NULL;
        /* Even if it parses: a provider may have closed the brackets. */
        if (reply->stop == MODEL_CUT && i + 1 == json_array_size(calls))
            refusal = wording_prompt("call_cut");
        else if (i >= CALLS_MAX_PER_REPLY)
            refusal = "Not run: too many calls in one reply. Send it again.";
        outcome = run_call(delegation, json_array_get(calls, i), refusal, messages, files);
    }
    note_files(delegation, files);
    if (history_add(&delegation->history, messages, files, &delegation->failure) < 0)
        return OUTCOME_FAILED;
    return outcome;
}

static bool keep_words(struct delegation *delegation, const json_t *message)
{
    struct span words = span_of_field(message, "text");
    if (strspn(words.data, " \t\r\n") == words.length)
        return false;
    buf_truncate(&delegation->words, 0);
    buf_append(&delegation->words, words.data, words.length);
    return true;
}

/* `ending` is the outcome if this was to be its last reply. */
static enum outcome act_on(struct loop *loop, const struct model_reply *reply, enum outcome ending)
{
    struct delegation *delegation = loop->delegation;
    bool spoke = keep_words(delegation, reply->message);
    if (reply->stop == MODEL_REFUSED)
        return OUTCOME_REFUSED;
    if (ending)
        return ending;

    if (json_array_size(json_object_get(reply->message, "calls"))) {
        loop->correction = NULL;
        loop->useless_replies = 0;
        if (spoke)
            tell(delegation, buf_text(&delegation->words), "");
        enum outcome outcome = run_calls(delegation, reply);
        bool noticed = delegation->kit.repeats.in_a_row >= REPEATS_BEFORE_NOTICE;
        loop->notices_given = noticed ? loop->notices_given + 1 : 0;
        return outcome;
    }
    bool cut = reply->stop == MODEL_CUT;
    if (spoke && !cut)
        return OUTCOME_COMPLETE;
    loop->correction = cut ? "reply_cut" : "reply_empty";
    error_format(&delegation->failure, ERROR_UNAVAILABLE, "the model's replies %s",
                 cut ? "do not fit in SANDBOX_LLM_MAX_OUTPUT_TOKENS" : "are empty");
    return ++loop->useless_replies < USELESS_REPLIES_MAX ? OUTCOME_NONE : OUTCOME_FAILED;
}

static enum outcome step(struct loop *loop)
{
    struct delegation *delegation = loop->delegation;
    int shed = history_fit(&delegation->history, &delegation->failure);
    if (shed < 0 || interruption(delegation))
        return failure(delegation);
    struct budget budget = read_budget(delegation);
    enum budget_verdict verdict = budget_judge(&budget, history_tokens(&delegation->history));
    if (verdict == BUDGET_SPENT)
        return OUTCOME_BUDGET;

    enum outcome ending = loop->notices_given > IGNORED_NOTICES_MAX ? OUTCOME_STUCK
                          : verdict == BUDGET_LAST_CALL             ? OUTCOME_BUDGET
                                                                    : OUTCOME_NONE;
    cleanup_buf struct buf note = {0};
    buf_puts(&note, loop->correction ? wording_prompt(loop->correction) : "");
    budget_note(&budget, &note);
    buf_puts(&note, ending ? wording_prompt("last_call") : "");

    struct model_reply reply = {0};
    int asked = ask(delegation, &note, ending != OUTCOME_NONE, shed, &reply, &delegation->failure);
    enum outcome outcome = asked < 0                      ? failure(delegation)
                           : reply.stop == MODEL_OVERFLOW ? OUTCOME_NONE
                                                          : act_on(loop, &reply, ending);
    json_decref(reply.message);
    return outcome;
}

void delegation_run(struct delegation *delegation)
{
    struct loop loop = {.delegation = delegation};
    while (!delegation->outcome)
        delegation->outcome = step(&loop);
}
