/* A template's layers in a jail. They are untrusted: no path that is used before the jail has its
 * own root may be one that a layer can decide. So what is mounted on lies in a layer above them.
 *
 *     top        real folders for the mount points; /opt/berth is bound onto one
 *     l0 l1 ...  the template's layers, but an image
 *     fittings   for an image: the skeleton's /etc files, and accounts that include the user
 *     the image, or else the skeleton and the host's /usr */
#pragma once

#include <stdbool.h>

#include "base/packet.h"

#define JAIL_MAX_LAYERS 8
#define LAYERS_OPTION_SIZE 128

struct jail_layers {
    size_t count;        /* 0 for the host's /usr alone */
    const int *folders;  /* beneath jail_host_templates, the highest first */
    bool over_host;      /* otherwise the lowest is an image's whole root */
    const char *workdir; /* a folder at which the home folder is shown too; "" or NULL for none */
};

/* These two are the controller's. */

/* Refuses layers that cannot be mounted safely. *touch_usr says whether any has a file in /usr. */
int layers_check(const struct jail_layers *layers, bool *touch_usr, struct error *err);

/* Appends a detached mount of each. Unless `user_namespace` is -1, its ids own their files.
 * Returns 1, or 0 if their file system cannot be idmapped and they keep the host's owners. */
int layers_detach(const struct jail_layers *layers, int user_namespace, struct packet_fds *out,
                  struct error *err);

/* These are the first process's, in the folder of the jail's tmpfs. They do not allocate. */

/* Attaches the mounts from layers_detach, and makes the layers of our own. */
int layers_attach(const struct jail_layers *layers, const int *mounts, struct error *err);

/* Writes the start of an overlay's lowerdir for "/" or for "/usr". Over the host, it is empty or
 * ends in a colon. */
void layers_list(const struct jail_layers *layers, bool usr, char list[LAYERS_OPTION_SIZE]);

/* Once the jail has its own root. `attributes` are those of the second mount of the home folder. */
int layers_bind_workdir(const struct jail_layers *layers, unsigned attributes, struct error *err);
