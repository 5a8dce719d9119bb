/* Walking a tree of files by descriptor. It follows no link and crosses no mount. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "base/error.h"

#define WALK_MAX_DEPTH 128

struct walk_entry {
    int dir;          /* the folder that holds it */
    const char *name; /* within `dir` */
    const char *path; /* from the top of the walk */
    struct stat status;
    /* A folder that the walk will not enter: it is a mount, too deep, or cannot be opened. */
    bool closed;
};

enum walk_step {
    WALK_ON,
    WALK_SKIP, /* do not enter this folder */
    WALK_STOP,
};

/* Returns a walk_step, or -1 with an error. */
typedef int walk_visitor(void *context, const struct walk_entry *entry, struct error *err);

/* Visits all that is beneath the folder `path`, parents first. Entries that vanish meanwhile are
 * passed over. Returns WALK_STOP if the visitor did, and otherwise 0. */
int walk_tree(int dir, const char *path, walk_visitor *visit, void *context, struct error *err);

/* rm -rf of `name` in `dir`. That there is nothing of that name is no error. */
int walk_remove(int dir, const char *name, struct error *err);
