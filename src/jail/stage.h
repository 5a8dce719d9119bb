/* The stage: the root of the controller's own mount namespace. It holds what jails are made from
 * and nothing else of the host, so a new jail has few mounts to copy and none to leak.
 *
 *     /usr                  the host's, read-only
 *     /dev  /proc           a few harmless devices; the controller's own processes
 *     /skeleton/base/root   the synthesised "/": /etc, /opt/berth and mount points
 *     /skeleton/base/usr    laid over /usr: writable folders, and masks
 *     /skeleton/ID/         a copy owned by the id range that starts at ID
 *     /templates            the templates of the state folder, read-only
 *     /program              the guest's executable
 *     /build  /empty        a mount point for each jail's own use; an empty layer */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/embed.h"
#include "base/error.h"

#define STAGE_SKELETON "/skeleton"
#define STAGE_BASE STAGE_SKELETON "/base"
#define STAGE_PROGRAM "/program"
#define STAGE_TEMPLATES "/templates"
#define STAGE_BUILD "/build"
#define STAGE_EMPTY "/empty"

struct stage_spec {
    bool privileged;
    const struct embedded_file *program; /* one file */
    const struct embedded_file *extras;  /* a table, placed under /opt/berth */
    bool has_templates;                  /* the working directory is their folder */
};

/* Builds the stage and makes it this process's root. The caller is PID 1 of a PID namespace, in a
 * mount namespace of its own, with no threads. *usr_layered says whether /usr can go under an
 * overlay: for an ordinary user it cannot if something is mounted below it. */
int stage_enter(const struct stage_spec *spec, bool *usr_layered, struct error *err);
