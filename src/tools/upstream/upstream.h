/* The MCP servers of SANDBOX_MCP_CONFIG, whose tools are offered as SERVER__TOOL. Their credentials
 * stay in the service. Any thread may call. */
#pragma once

#include "tools/tool.h"

/* Reads the configuration; *out is NULL if there is none. Call it while the process has no threads
 * and has not dropped root. */
int upstreams_open(const struct settings *settings, struct upstreams **out, struct error *err);
/* Fails the calls in progress, and those to come. Accepts NULL, as does upstreams_close. */
void upstreams_shut_down(struct upstreams *upstreams);
void upstreams_close(struct upstreams *upstreams);

/* Appends the MCP Tools that the scope's role and reach allow. A server that is down costs only its
 * own. */
int upstreams_list(struct tool_scope *scope, json_t *tools, struct error *err);

/* Fills the empty `answer` with the JSON text of an MCP CallToolResult. A server's error, crash or
 * silence is such a result, with isError. A tool that upstreams_list would not show is
 * ERROR_NOT_FOUND. */
int upstreams_call(struct tool_scope *scope, const char *name, const json_t *arguments,
                   struct buf *answer, struct error *err);
