/* Telling "not now" from "not here". What a sandbox cannot have may be passed over, or have a
 * fallback. What it could have at the next try may not: that would silently change the result. */
#pragma once

#include <errno.h>
#include <stdbool.h>

static inline bool is_shortage(int errnum)
{
    return errnum == ENOMEM || errnum == EMFILE || errnum == ENFILE || errnum == EIO;
}
