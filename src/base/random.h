/* Unguessable names and keys. */
#pragma once

#include <stddef.h>

#include "base/error.h"

/* Fills `out` with size - 1 random hex digits and a NUL. At most 256 digits. */
int random_hex(char *out, size_t size, struct error *err);
