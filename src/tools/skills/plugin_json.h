/* The manifest of an Agent Plugins 1.0.0 package. Pure. */
#pragma once

#include "base/json.h"

/* Gives `summary` its name, version and description, and appends to its notices. */
int plugin_json_read(const json_t *data, json_t *summary, struct error *err);

int plugin_check_name(const char *name, struct error *err);

/* The nearest thing to `text` that a plugin may be called, for the caller to own. It may be "". */
json_t *plugin_name_from(const char *text);
