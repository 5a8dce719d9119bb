/* What the tokens and the time that are left allow the next model call to be. Pure. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

struct budget {
    int64_t tokens, tokens_spent; /* `tokens` is 0 if there is no limit */
    int64_t milliseconds, milliseconds_spent;
};

enum budget_verdict {
    BUDGET_GO_ON,
    BUDGET_LAST_CALL, /* there would be no tokens for one after it */
    BUDGET_SPENT,
};

/* `input` is the estimate for the next call. */
enum budget_verdict budget_judge(const struct budget *budget, int64_t input);

/* Appends the wrap-up note, or below 75% of both limits nothing. */
void budget_note(const struct budget *budget, struct buf *note);
