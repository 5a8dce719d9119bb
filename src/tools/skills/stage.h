/* A revision's files in a sandbox. stage.py does the work there, as an ordinary bash command, so
 * any provider will do. `plugin` is the revision's summary. */
#pragma once

#include "tools/tool.h"

/* Appends the absolute path of the revision's folder, or with `entry` of that skill's. */
void stage_path(const json_t *plugin, const json_t *entry, struct buf *out);

/* Takes the sandbox, and leaves the folder exactly as it was published. If it had been altered, a
 * line that says so is appended to `notice`. */
int stage_ensure(struct tool_scope *scope, const json_t *plugin, struct buf *notice,
                 struct error *err);

/* A command that runs `script` of the skill `entry`, with the array `args` or NULL; or if `entry`
 * is NULL, checks the syntax of every skill's scripts. If `bundle` is not NULL, it is unpacked
 * first. The caller owns *body, which is as for POST /v1/run. */
int stage_command(const json_t *plugin, const json_t *entry, const char *script, json_t *args,
                  const struct buf *bundle, json_t **body, struct error *err);
