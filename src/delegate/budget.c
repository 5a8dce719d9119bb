/* The rules of the budget. */
#include "delegate/budget.h"

#include "base/util.h"
#include "delegate/wording.h"

#define WRAP_UP_PERCENT 75

static int percent(int64_t spent, int64_t limit)
{
    return limit ? (int)(MIN(spent, limit) * 100 / limit) : 0;
}

enum budget_verdict budget_judge(const struct budget *budget, int64_t input)
{
    int64_t left = budget->tokens - budget->tokens_spent;
    if (percent(budget->tokens_spent, budget->tokens) >= WRAP_UP_PERCENT && input <= left &&
        left < 2 * input)
        return BUDGET_LAST_CALL;
    return budget->tokens && left < input ? BUDGET_SPENT : BUDGET_GO_ON;
}

void budget_note(const struct budget *budget, struct buf *note)
{
    int tokens = percent(budget->tokens_spent, budget->tokens);
    int time = percent(budget->milliseconds_spent, budget->milliseconds);
    if (MAX(tokens, time) >= WRAP_UP_PERCENT)
        buf_printf(note, "%d%% of your %s is spent. %s", MAX(tokens, time),
                   tokens >= time ? "token budget" : "time", wording_prompt("wrap_up"));
}
