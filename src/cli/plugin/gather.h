/* Reading a package from this machine into memory. Nothing is written to the disk. */
#pragma once

#include "tools/skills/package.h"

/* `path` is a folder or an archive, or a folder's SKILL.md or plugin.json. One folder that wraps
 * everything is dropped, and a link becomes a copy of what it leads to inside the package. `name`
 * gets what the folder or the archive is called. */
int gather_package(const char *path, struct package *package, struct buf *name, struct error *err);

/* The rest is between gather.c and archive.c. */

struct gathering {
    struct package package;
    json_t *links; /* targets by path */
};

int gather_link(struct gathering *found, const char *path, const char *target, struct error *err);
int gather_archive(int fd, struct gathering *found, struct error *err);
