/* How a layer, as a tar archive in the OCI image specification's form, records deletions. */
#pragma once

#include <stdbool.h>
#include <string.h>

#define WHITEOUT_PREFIX ".wh."         /* before the name of what is deleted */
#define WHITEOUT_OPAQUE ".wh..wh..opq" /* in a folder that hides what lower layers have in it */

static inline bool is_whiteout_name(const char *name)
{
    return strncmp(name, WHITEOUT_PREFIX, strlen(WHITEOUT_PREFIX)) == 0;
}
