/* A jail's file system, built from the stage by the jail's first process. Does not allocate.
 *
 *     /      overlay: the skeleton, under a writable layer
 *     /usr   overlay: the host's /usr and the skeleton's, under a writable layer
 *     /dev   read-only, with a pts and a shm of its own
 *     /proc  its own, with the host's details masked and a boot id of its own
 *
 * A template's layers lie over both, or take the place of the skeleton and the host's /usr; see
 * layers.h. Both writable layers and /dev/shm share one tmpfs, whose size is the disk limit. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "jail/layers.h"

struct rootfs_spec {
    const char *skeleton; /* its folder in the stage */
    int64_t disk_bytes;
    uid_t home_owner;
    bool usr_layered;
    int idmapped_usr; /* a detached mount of /usr as owned by the jail's root, or -1 */
    bool set_uid;     /* such programs take effect */
    struct jail_layers layers;
    const int *layer_mounts; /* from layers_detach */
};

/* Makes it the caller's root. Needs all capabilities in the mount namespace's user namespace.
 * Returns a descriptor of the tmpfs, whose folders "upper" and "upper-usr" are the writable layers.
 */
int rootfs_enter(const struct rootfs_spec *spec, struct error *err);
