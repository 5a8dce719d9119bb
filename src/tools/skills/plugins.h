/* What an admin does with plugins. The bodies are those of the routes under /v1/plugins, and the
 * caller owns each result. Any thread may call. */
#pragma once

#include "tools/tool.h"

/* Returns 1 if that made a revision, and 0 if the latest has the same files. */
int plugins_add(struct records *records, const json_t *body, json_t **summary, struct error *err);

int plugins_remove(struct records *records, const char *name, struct error *err);

/* Runs a script, or checks the syntax of all, in a sandbox that lasts for this call. *reply is
 * {plugin, run}: a summary, and a reply as from POST /v1/run. */
int plugins_test(const struct toolbox *box, const json_t *body, const struct caller *caller,
                 json_t **reply, struct error *err);
