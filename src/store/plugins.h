/* The records of plugins, under the rules of records.h. A revision is known by its summary, an
 * object with at least its plugin's `name` and its `digest`. */
#pragma once

#include "store/records.h"

#define PLUGINS_MAX 200
#define PLUGIN_REVISIONS_KEPT 5

/* Makes it the latest revision, gives `summary` its revision and created_at, and returns 1. If the
 * latest has that digest already, `summary` gets that one's, and it returns 0. `instructions` holds
 * each skill's text by its name; a name that another plugin has is ERROR_CONFLICT. */
int records_plugin_add(struct records *records, json_t *summary, json_t *instructions,
                       const struct buf *bundle, struct error *err);

/* Appends the latest summary of the plugin `name`, or with "" of each. Returns how many. */
int records_plugin_list(struct records *records, const char *name, json_t *summaries,
                        struct error *err);

/* With all its revisions. Returns 0 if there was none. */
int records_plugin_delete(struct records *records, const char *name, struct error *err);

/* Returns whether it is still kept, and appends it unless `bundle` is NULL. */
int records_plugin_bundle(struct records *records, const char *digest, struct buf *bundle,
                          struct error *err);

/* Returns whether there is such a skill. The caller owns *found: {plugin, instructions}, where the
 * first is a summary. */
int records_skill_find(struct records *records, const char *name, json_t **found,
                       struct error *err);
