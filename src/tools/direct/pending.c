#pragma GCC diagnostic ignored "-Wunused-parameter"
#include "tools/direct/cell.h"

int tool_run_code(struct tool_scope *scope, json_t *arguments, struct tool_result *result,
                  struct error *err)
{
    (void)scope, (void)arguments, (void)result;
    return error_set(err, ERROR_INVALID, "not served yet");
}

int tool_run_python(struct tool_scope *scope, json_t *arguments, struct tool_result *result,
                    struct error *err)
{
    (void)scope, (void)arguments, (void)result;
    return error_set(err, ERROR_INVALID, "not served yet");
}

int tool_read_file(struct tool_scope *scope, json_t *arguments, struct tool_result *result,
                   struct error *err)
{
    (void)scope, (void)arguments, (void)result;
    return error_set(err, ERROR_INVALID, "not served yet");
}

int tool_write_file(struct tool_scope *scope, json_t *arguments, struct tool_result *result,
                    struct error *err)
{
    (void)scope, (void)arguments, (void)result;
    return error_set(err, ERROR_INVALID, "not served yet");
}

int tool_list_files(struct tool_scope *scope, json_t *arguments, struct tool_result *result,
                    struct error *err)
{
    (void)scope, (void)arguments, (void)result;
    return error_set(err, ERROR_INVALID, "not served yet");
}
int cell_run(struct tool_scope *scope, json_t *body, struct tool_result *result, struct error *err)
{
    return error_set(err, ERROR_INVALID, "not served yet");
}
