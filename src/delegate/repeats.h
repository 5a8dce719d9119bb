/* The repeat guard: an upstream call that cannot come out differently is not made twice. Pure.
 *
 * It is no cache. A call that gave data runs again, since whoever repeats one is mostly polling. */
#pragma once

#include "tools/tool.h"

#define REPEATS_BEFORE_NOTICE 3

/* One delegation's. Zero-initialise it. */
struct repeats {
    json_t *settled; /* from a call's key to {text, is_error} */
    size_t in_a_row; /* for the caller to clear after any call that was not answered from here */
};

/* Appends the same for the same call, whatever the order of its keys. */
void repeats_key(struct buf *key, const char *tool, const json_t *arguments);

/* Remembers the result if it was a refusal for good, or said that there is nothing. */
void repeats_learn(struct repeats *repeats, const char *key, const struct tool_result *result);

/* Fills the result if the call is settled, and says whether it is. */
bool repeats_answer(struct repeats *repeats, const char *key, struct tool_result *result);
