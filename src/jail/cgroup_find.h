/* Finding the cgroup that this process is in. */
#pragma once

#include "base/buf.h"

/* Appends the folder of our cgroup in the v1 hierarchy that has `controller`, or in the v2
 * hierarchy if that is NULL. `cgroups` and `mounts` are the texts of /proc/self/cgroup and
 * /proc/self/mountinfo. Returns false if it is not mounted where we can see it. */
bool cgroup_find(const char *cgroups, const char *mounts, const char *controller, struct buf *path);

/* Whether `word` is an item of `list`, whose items end at a comma or white space. */
bool cgroup_list_has(const char *list, const char *word);
