#pragma GCC diagnostic ignored "-Wunused-parameter"
#include "tools/skills/skills.h"

int tool_run_script(struct tool_scope *scope, json_t *arguments, struct tool_result *result,
                    struct error *err)
{
    (void)scope, (void)arguments, (void)result;
    return error_set(err, ERROR_INVALID, "not served yet");
}
int skills_list(struct tool_scope *scope, json_t *skills, struct error *err)
{
    return 0;
}
int skills_render(struct tool_scope *scope, const char *name, const json_t *arguments,
                  struct buf *text, json_t **skill, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "no such skill");
}
