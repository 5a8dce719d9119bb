/* Which upstream tools a sub-agent is given, and which a search finds. Pure.
 *
 * This saves tokens, and is no boundary of authority. That is the role's job, and `reachable` is
 * what the role allows. */
#pragma once

#include "base/json.h"

/* OpenAI takes 128 tools in all. */
#define BINDING_MAX_TOOLS 120

/* Appends to `bound` the MCP Tools of `reachable` that any of the patterns matches. Earlier
 * patterns go first, within BINDING_MAX_TOOLS and `max_bytes`. Returns how many did not fit. */
size_t binding_select(const json_t *reachable, const json_t *patterns, size_t max_bytes,
                      json_t *bound);

/* Whether the pattern matches any of the tools. */
bool binding_covers(const json_t *tools, const char *pattern);

/* The item of that name in an array of {name, ...}, or NULL. */
json_t *binding_find(const json_t *items, const char *name);

/* Appends those of an array of {name, description} that hold a word of the query, the best first.
 * A query with no words finds all. */
void binding_search(const json_t *items, const char *query, json_t *found);
