/* The skeleton: every file of a jail that does not come from the host's /usr. */
#pragma once

#include <sys/types.h>

#include "base/embed.h"
#include "base/error.h"

#define JAIL_USER_ID 1000

extern const struct embedded_file skeleton_files[]; /* from src/jail/skeleton/ */

/* Fills the folder `base` with root/ and usr/, from the host and from embedded files. */
int skeleton_build(int base, const struct embedded_file *extras, struct error *err);

/* Makes /bin, /lib and their like in `root`, as the host has them: links into /usr. */
int skeleton_link_usr(int root, struct error *err);

/* Makes sure that the stage has a copy of the base skeleton owned by the range that starts at
 * `first_id`. An idmapped tmpfs would save the copy, but needs Linux 6.3. */
int skeleton_for_range(uid_t first_id, struct error *err);

int skeleton_write_file(int dir, const char *path, const void *data, size_t size, mode_t mode,
                        struct error *err);
