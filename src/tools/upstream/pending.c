#pragma GCC diagnostic ignored "-Wunused-parameter"
#include "tools/upstream/upstream.h"
int upstreams_open(const struct settings *settings, struct upstreams **out, struct error *err)
{
    return 0;
}
void upstreams_shut_down(struct upstreams *upstreams)
{
}
void upstreams_close(struct upstreams *upstreams)
{
}
int upstreams_list(struct tool_scope *scope, json_t *tools, struct error *err)
{
    return 0;
}
int upstreams_call(struct tool_scope *scope, const char *name, const json_t *arguments,
                   struct buf *answer, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "there is no tool %.200s", name);
}
