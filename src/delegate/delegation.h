/* One delegation, for the files of this folder.
 *
 *     delegate.c   sets it up, and records it at the end
 *     loop.c       asks the model and runs its calls, until there is an outcome
 *     answer.c     says what came of it
 */
#pragma once

#include "delegate/alarm.h"
#include "delegate/history.h"
#include "delegate/kit.h"
#include "delegate/trace.h"

enum outcome {
    OUTCOME_NONE, /* it is still at work */
    OUTCOME_COMPLETE,
    OUTCOME_BUDGET,
    OUTCOME_TIMEOUT,
    OUTCOME_CANCELLED,
    OUTCOME_STUCK,
    OUTCOME_REFUSED,
    OUTCOME_FAILED,
};

struct delegation {
    struct tool_scope *scope; /* the caller's */
    const struct settings *settings;
    const char *task;
    int64_t began_ms;

    struct model_line *line;
    struct alarm alarm;
    struct kit kit;
    struct history history;
    struct trace trace;
    json_t *files;    /* its keys are the paths that it has written, oldest first */
    struct buf words; /* the latest that the model said */

    enum outcome outcome;
    struct error failure; /* for OUTCOME_FAILED */
};

void delegation_run(struct delegation *delegation);

/* Whether what it writes is still there for the caller afterwards. */
static inline bool delegation_keeps_files(const struct delegation *delegation)
{
    return delegation->settings->session_persist || delegation->scope->turn;
}

const char *outcome_name(enum outcome outcome);
/* Why it is incomplete, or NULL if it is not. */
const char *delegation_reason(const struct delegation *delegation);
/* Appends at most `room` bytes: the findings, or else why it stopped and what it had by then. */
void delegation_answer(const struct delegation *delegation, size_t room, struct buf *out);
