/* Reading a SKILL.md. Pure. */
#pragma once

#include "base/json.h"

/* The caller owns *skill: {name, description, arguments, tools}, as skills.h lists it. `folder` is
 * the name that the skill should have, or NULL. Where the file breaks the Agent Skills
 * specification but can be used, the reason is appended to the array `faults`. */
int skill_file_read(const json_t *data, const char *folder, json_t **skill,
                    struct buf *instructions, json_t *faults, struct error *err);
