/* Delegation: a sub-agent that does a whole task in the session's sandbox, on a budget. */
#pragma once

#include "tools/tool.h"

struct delegator;

/* Adds the tool `delegate` to the toolbox if a model is configured. *out is NULL if not. Close it
 * whatever the result. */
int delegator_open(struct toolbox *box, struct delegator **out, struct error *err);
/* No call may be in progress. Accepts NULL. */
void delegator_close(struct delegator *delegator);
