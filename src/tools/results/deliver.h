/* What becomes of an upstream tool's result: inline, or a file and a receipt. Size alone decides.
 */
#pragma once

#include "tools/tool.h"

/* `answer` is the JSON text of an MCP CallToolResult. For REACH_CELL nothing goes to a file, and
 * the result's text is JSON: the value that the code gets, or with is_error a string that says why.
 */
int result_deliver(struct tool_scope *scope, const char *tool, const json_t *arguments,
                   const struct buf *answer, struct tool_result *result, struct error *err);
