/* What host.c, jail.c and init.c share. */
#pragma once

#include <stdatomic.h>

#include "jail/ids.h"
#include "jail/jail.h"
#include "jail/rootfs.h"

struct jail_host {
    struct jail_host_config config;
    struct jail_features features;
    struct id_ranges *ranges; /* NULL unless privileged */
    uid_t owner;              /* of every jail's user namespace; the zygote runs as this */
    struct filter filter;
    int templates;
    bool idmaps_layers; /* even if sudo does not work */
    atomic_bool warned_of_idmap;
};

/* All that a first process needs. It is a copy of a threaded process, so it may not allocate. */
struct init_plan {
    const struct jail_host *host;
    const struct jail_program *program; /* NULL for a trial, which exits when all is set up */
    const struct cgroup_access *cgroup;
    struct rootfs_spec rootfs;
    bool outside;
    int parent; /* brings the word to go on, and takes back an error; closed by the exec */
};

_Noreturn void init_main(struct init_plan *plan);
