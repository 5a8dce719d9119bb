/* Changing the calling thread's credentials, by raw system calls. glibc's wrappers signal every
 * thread of the process, and hang in a child cloned from a threaded one; libcap allocates. */
#pragma once

#include <linux/capability.h>
#include <stdbool.h>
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

/* `count` ids of a new user namespace, from `inside`, and the first of those that they stand for.
 */
struct id_map {
    uid_t inside;
    uid_t user;
    gid_t group;
    unsigned count;
    bool deny_groups; /* which Linux demands of a writer without privileges */
};

/* `proc` is the folder in /proc of a process in that namespace. */
int creds_map_ids(int proc, const struct id_map *map, struct error *err);
