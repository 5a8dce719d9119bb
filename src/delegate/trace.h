/* What a delegation did and cost, in a bounded form: the Trace of openapi.json. Pure. */
#pragma once

#include "delegate/kit.h"
#include "delegate/models/model.h"

/* Of more, the first and the last half are kept. */
#define TRACE_MAX_STEPS 200
#define TRACE_MAX_RECEIPTS 50

/* Zero-initialise it. */
struct trace {
    json_t *steps;
    int64_t steps_left_out;
    int64_t model_calls;
    struct model_usage tokens;
};

/* `shed` is how many exchanges were shed to make the call fit. */
void trace_model_call(struct trace *trace, const struct model_usage *usage, int shed,
                      int64_t milliseconds);
/* `saved_to` may be NULL. */
void trace_tool_call(struct trace *trace, const struct kit_call *call, json_t *saved_to,
                     int64_t milliseconds);

/* Adds the task, the counts, the last keys of `files`, and the steps to an object. */
int trace_fill(const struct trace *trace, const char *task, json_t *files, json_t *entry,
               struct error *err);
