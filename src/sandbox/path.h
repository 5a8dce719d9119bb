/* Paths that callers give, which are relative to the sandbox's home folder. Pure. */
#pragma once

#include "base/buf.h"

#define SANDBOX_PATH_MAX 4095

/* Appends the path without "./", doubled slashes or a leading /home/user; the home folder itself is
 * ".". Refuses ".." and any other absolute path. */
int sandbox_path_clean(const char *path, struct buf *out, struct error *err);
