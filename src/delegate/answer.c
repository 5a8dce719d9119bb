/* What the caller is told. Pure. */
#include <string.h>

#include "base/util.h"
#include "delegate/delegation.h"
#include "delegate/wording.h"

#define FILES_SHOWN 20
#define RESULTS_SHOWN 3
#define RESULT_MAX_BYTES (2 * KIB)
#define CALL_MAX_BYTES 200

static const struct {
    const char *name, *reason;
} outcomes[] = {
    [OUTCOME_COMPLETE] = {"complete", NULL},
    [OUTCOME_BUDGET] = {"budget", "the token budget (SANDBOX_LLM_TOKEN_BUDGET) is spent"},
    [OUTCOME_TIMEOUT] = {"timeout", "the time (SANDBOX_DELEGATE_TIMEOUT_SECONDS) is up"},
    [OUTCOME_CANCELLED] = {"cancelled", "it was cancelled"},
    [OUTCOME_STUCK] = {"stuck", "the sub-agent kept repeating a call that cannot help it"},
    [OUTCOME_REFUSED] = {"refused", "the model refused to go on"},
    [OUTCOME_FAILED] = {"failed", NULL},
};

const char *outcome_name(enum outcome outcome)
{
    return outcomes[outcome].name;
}

const char *delegation_reason(const struct delegation *delegation)
{
    return delegation->outcome == OUTCOME_FAILED ? delegation->failure.message
                                                 : outcomes[delegation->outcome].reason;
}

static void put_files(json_t *files, struct buf *out)
{
    size_t left = json_object_size(files);
    buf_puts(out, left ? "\n\nFiles written:" : "");
    if (left > FILES_SHOWN)
        buf_printf(out, "\n- %zu older ones, and then", left - FILES_SHOWN);
    const char *path;
    json_t *unused;
    json_object_foreach (files, path, unused) {
        if (left-- > FILES_SHOWN)
            continue;
        buf_puts(out, "\n- ");
        wording_quote(out, span_of_text(path), KIB);
    }
}

/* From the whole history, whatever the model was last sent of it. */
static void put_results(const json_t *exchanges, struct buf *out)
{
    size_t shown = 0;
    for (size_t i = json_array_size(exchanges); shown < RESULTS_SHOWN && i-- > 0;) {
        const json_t *messages = json_object_get(json_array_get(exchanges, i), "messages");
        const json_t *calls = json_object_get(json_array_get(messages, 0), "calls");
        for (size_t j = json_array_size(messages); shown < RESULTS_SHOWN && j-- > 1;) {
            const json_t *call = json_array_get(calls, j - 1);
            buf_puts(out, shown++ ? "\n\n> " : "\n\nLatest results, newest first:\n> ");
            wording_quote(out, span_of_field(call, "name"), CALL_MAX_BYTES);
            buf_puts(out, " ");
            wording_quote(out, span_of_field(call, "arguments"), CALL_MAX_BYTES);
            buf_puts(out, "\n");
            wording_clip(out, span_of_field(json_array_get(messages, j), "text"), RESULT_MAX_BYTES);
        }
    }
}

void delegation_answer(const struct delegation *delegation, size_t room, struct buf *out)
{
    const char *reason = delegation_reason(delegation);
    if (!reason) {
        wording_clip(out, span_of(&delegation->words), room);
        return;
    }
    cleanup_buf struct buf text = {0};
    buf_printf(&text, "[Incomplete: %s.]", reason);
    buf_puts(&text, delegation->words.length ? "\n\n" : "");
    wording_clip(&text, span_of(&delegation->words), room / 2);
    if (delegation_keeps_files(delegation))
        put_files(delegation->files, &text);
    put_results(delegation->history.exchanges, &text);
    wording_clip(out, span_of(&text), room);
    out->failed |= text.failed;
}
