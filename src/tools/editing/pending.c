#pragma GCC diagnostic ignored "-Wunused-parameter"
#include "tools/tool.h"

int tool_read_workspace(struct tool_scope *scope, json_t *arguments, struct tool_result *result,
                        struct error *err)
{
    (void)scope, (void)arguments, (void)result;
    return error_set(err, ERROR_INVALID, "not served yet");
}

int tool_edit_workspace(struct tool_scope *scope, json_t *arguments, struct tool_result *result,
                        struct error *err)
{
    (void)scope, (void)arguments, (void)result;
    return error_set(err, ERROR_INVALID, "not served yet");
}
