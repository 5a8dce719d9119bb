/* Changing the calling thread's credentials, by raw system calls. glibc's wrappers signal every
 * thread of the process, and hang in a child cloned from a threaded one; libcap allocates. */
#pragma once

#include <linux/capability.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

#define CAP_BIT(cap) (UINT64_C(1) << (cap))

/* Sets the real, effective and saved user and group ids to `id`, and drops all other groups. */
int creds_become(uid_t id, struct error *err);

int creds_set_caps(uint64_t effective, uint64_t permitted, uint64_t inheritable, struct error *err);
int creds_get_permitted(uint64_t *permitted, struct error *err);

/* Removes all but `keep` from the bounding set, so that no exec can bring them back. */
int creds_bound_caps(uint64_t keep, struct error *err);
