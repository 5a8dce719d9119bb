#pragma GCC diagnostic ignored "-Wunused-parameter"
#include "tools/results/deliver.h"
int result_deliver(struct tool_scope *scope, const char *tool, const json_t *arguments,
                   struct buf *answer, struct tool_result *result, struct error *err)
{
    buf_puts(&result->text, buf_text(answer));
    return 0;
}
