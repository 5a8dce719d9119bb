/* Deciding whether a section may be applied to the live file. Pure. */
#pragma once

#include "tools/editing/change.h"

/* Either renumbers the section for change->live and fills change->known, or refuses the change and
 * says why. A match of tags proves nothing here: the stored text is compared with the live one. */
int plan_section(struct patch *patch, size_t section, struct state *state, struct change *change,
                 struct error *err);
