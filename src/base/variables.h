/* What can be put in a process's environment. Limits on size are each caller's own. Pure. */
#pragma once

#include "base/json.h"

/* As execve has it: not empty, and with no '='. A shell's rule is narrower. */
bool variable_is_name(const char *name);

/* Refuses an object of names and values, which may be NULL, unless each name is such a one and each
 * value a string with no NUL. The error calls it `field`, and quotes no value. */
int variables_check(json_t *variables, const char *field, struct error *err);
