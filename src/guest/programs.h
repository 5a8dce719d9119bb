/* Finding Python, Node and bash in the sandbox. */
#pragma once

#include "guest/setup.h"

/* Gives where the template has it, or else where the sandbox may have installed it since. That a
 * template lacks it is ERROR_INVALID. */
int program_find(const struct guest_setup *setup, enum program program, char path[SETUP_PATH_SIZE],
                 struct error *err);
