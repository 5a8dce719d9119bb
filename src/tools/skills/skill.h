/* One skill, at one revision of its plugin. */
#pragma once

#include "tools/tool.h"

/* Zero-initialise it. */
struct skill {
    json_t *found;        /* owns the next three */
    const json_t *plugin; /* the revision's summary, and the skill's entry in it */
    const json_t *entry;
    const char *instructions;
};

void skill_free(struct skill *skill);
#define cleanup_skill __attribute__((cleanup(skill_free)))

/* The latest revision, or in a turn the one that the turn saw first. */
int skill_find(struct tool_scope *scope, const char *name, struct skill *skill, struct error *err);

/* The entry of that name in a summary, or NULL. */
const json_t *skill_entry(const json_t *plugin, const char *name);

/* Appends the entry's scripts, or the first few dozen, with commas between them. */
void skill_list_scripts(const json_t *entry, struct buf *out);

/* The one of the entry's scripts that `name` stands for, with or without "scripts/". */
int skill_script(const json_t *entry, const char *name, const char **script, struct error *err);
