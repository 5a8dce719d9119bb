/* Skills, from the plugins that an admin has published. Any thread may call. */
#pragma once

#include "tools/tool.h"

/* Appends {name, description, arguments, tools} for each: an MCP Prompt, with the array of upstream
 * tools that it declares. */
int skills_list(struct tool_scope *scope, json_t *skills, struct error *err);

/* In a scope that has begun. Appends its instructions, with the object of strings `arguments` (or
 * NULL) put in. *skill is as in skills_list, for the caller to own. It takes the sandbox only if
 * the skill ships scripts and scope_has_sandbox. An unknown name is ERROR_NOT_FOUND. */
int skills_render(struct tool_scope *scope, const char *name, const json_t *arguments,
                  struct buf *text, json_t **skill, struct error *err);
