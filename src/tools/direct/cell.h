/* Running code for a tool, and telling a model how it went. */
#pragma once

#include "tools/tool.h"

/* `body` is as for POST /v1/run, without session and turn, so this is the handler of run_code and
 * run_python as it is. Appends to the result's text, within SANDBOX_MAX_OUTPUT_BYTES. Code that
 * fails or times out is a result with is_error. */
int cell_run(struct tool_scope *scope, json_t *body, struct tool_result *result, struct error *err);

/* The operation for the language of a request that sandboxes_check_run has passed. */
code_runner *cell_runner(const struct run_request *request);
