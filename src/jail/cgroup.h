/* Limits by cgroup, v1 or v2, only ever beneath the cgroup that the service was started in:
 *
 *     START/berth.XXXX/                 locked while its service lives
 *                      service/         v2 only, where a cgroup with children may hold no process
 *                      workers/         the bound on all workers together
 *                              guests/  every guest, so that no workload's limit can kill one
 *                              w-NAME/  one worker's workload and its limits */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/packet.h"

struct jail_limits {
    int64_t memory_bytes;
    int64_t millicpus;
    int64_t pids;
    int64_t disk_bytes;
};

struct cgroup_tree;

/* Makes the tree, after removing those of services that have died. A total of 0 means three
 * quarters of what is there. On v2 this may move the calling process into service/. */
int cgroup_tree_create(int64_t total_memory_bytes, struct cgroup_tree **out, struct error *err);

/* Removes the tree, whose workers must have ended, and frees it. The functions that free accept
 * NULL. */
void cgroup_tree_remove(struct cgroup_tree *tree);
/* Frees this process's handle and leaves the tree to the process that shares it by fork. */
void cgroup_tree_forget(struct cgroup_tree *tree);

int cgroup_tree_version(const struct cgroup_tree *tree);
bool cgroup_tree_limits_cpu(const struct cgroup_tree *tree);
int64_t cgroup_tree_total_memory(const struct cgroup_tree *tree);

/* Files that say how often a limit has bitten, in this order. */
enum cgroup_counter {
    CGROUP_OOM_KILLS,   /* the line "oom_kill N" */
    CGROUP_MEMORY_FULL, /* the line "max N", or a bare number */
    CGROUP_PIDS_FULL,   /* the line "max N" */
    CGROUP_THROTTLED,   /* the line "nr_throttled N"; absent if CPU is not limited */
};

/* A single-threaded process joins by writing "0" to each descriptor. Joining by itself costs
 * 0.1 ms on v1, where being moved by another costs 6 to 10. */
struct cgroup_access {
    struct packet_fds join_workload;
    struct packet_fds join_guests;
    struct packet_fds counters;
};

void cgroup_access_close(struct cgroup_access *access);

/* Any thread may call these two. After a failed create, remove what may be there. */
int cgroup_worker_create(struct cgroup_tree *tree, const char *name,
                         const struct jail_limits *limits, struct cgroup_access *access,
                         struct error *err);
int cgroup_worker_remove(struct cgroup_tree *tree, const char *name, struct error *err);
