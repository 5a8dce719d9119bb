/* The tools run_code and run_python. Their arguments are fields of POST /v1/run, and differ only in
 * that the schema of the second has no "language". */
#include "tools/direct/cell.h"

int tool_run_code(struct tool_scope *scope, json_t *arguments, struct tool_result *result,
                  struct error *err)
{
    return cell_run(scope, arguments, result, err);
}

int tool_run_python(struct tool_scope *scope, json_t *arguments, struct tool_result *result,
                    struct error *err)
{
    return cell_run(scope, arguments, result, err);
}
