/* Mount calls that report errors. None allocates, so they are safe between clone and exec. */
#pragma once

#include <fcntl.h>
#include <sys/mount.h>

#include "base/error.h"
#include "jail/old_libc.h"

int mount_new(const char *type, const char *target, unsigned long flags, const char *options,
              struct error *err);

/* Binds `source` at `target` and adds the MOUNT_ATTR_ bits in `attributes`. `recursive` is 0 or
 * AT_RECURSIVE. */
int mount_bind(const char *source, const char *target, unsigned recursive, unsigned attributes,
               struct error *err);

int mount_restrict(const char *target, unsigned recursive, unsigned attributes, struct error *err);

/* Makes the working directory the root, and lets go of the old one. */
int mount_pivot_here(struct error *err);
