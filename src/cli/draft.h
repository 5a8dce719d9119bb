/* A local file that takes its name only once it is whole. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "base/error.h"

#define DRAFT_PREFIX ".berth-"

/* Zero-initialise it, and discard it whatever happens. */
struct draft {
    int dir;
    const char *name; /* borrowed; NULL unless there is a draft */
    int fd;
    char own_name[sizeof DRAFT_PREFIX "0123456789abcdef"];
    bool replaces;
};

/* As with cp, a file that is there keeps its mode, so that a private one stays private. A new one
 * gets the permission bits of `mode`, less the umask. */
int draft_open(struct draft *draft, int dir, const char *name, mode_t mode, struct error *err);

/* With `expected`, it is ERROR_CONFLICT if the file is no longer as it was then. A zeroed one
 * expects no file. */
int draft_save(struct draft *draft, const struct stat *expected, struct error *err);

void draft_discard(struct draft *draft);
#define cleanup_draft __attribute__((cleanup(draft_discard)))
