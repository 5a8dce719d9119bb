/* What cgroup_tree.c and cgroup_worker.c share. */
#pragma once

#include "jail/cgroup.h"

enum controller_id {
    MEMORY,
    PIDS,
    CPU,
    CONTROLLER_COUNT
};

/* On v2 there is one hierarchy, and on v1 usually one for each controller. */
struct hierarchy {
    int start;   /* the cgroup that the service was started in */
    int top;     /* berth.XXXX, which holds the lock */
    int workers; /* berth.XXXX/workers */
};

struct cgroup_tree {
    bool v2;
    bool moved; /* the service is in service/, and the start cgroup's controllers are our doing */
    char name[sizeof "berth.0123456789ab"];
    int64_t total_memory;
    size_t count;
    struct hierarchy hierarchies[CONTROLLER_COUNT];
    struct hierarchy *of[CONTROLLER_COUNT]; /* of[CPU] may be NULL */
};

int cgroup_set(int dir, const char *file, int64_t value, struct error *err);

/* Limits memory, with no swap on top. */
int cgroup_set_memory(const struct cgroup_tree *tree, int dir, int64_t bytes, struct error *err);

/* rmdir that waits a moment for processes that are already dying. An absent cgroup is fine. */
int cgroup_rmdir(int dir, const char *name, struct error *err);
