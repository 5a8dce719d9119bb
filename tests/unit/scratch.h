/* Real records in a temporary folder. */
#pragma once

#include <fcntl.h>
#include <stdio.h>

#include "base/settings.h"
#include "base/util.h"
#include "base/walk.h"
#include "store/records.h"

struct scratch {
    char *path;
    int dir;
    struct records *records;
};

static inline int scratch_open(struct scratch *scratch)
{
    struct error err;
    if (asprintf(&scratch->path, "%s/berth-unit-XXXXXX", getenv("TMPDIR") ?: "/tmp") < 0 ||
        !mkdtemp(scratch->path))
        return -1;
    scratch->dir = open(scratch->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    static const struct settings defaults = {.database_url = ""};
    return records_open(&defaults, scratch->dir, &scratch->records, &err);
}

static inline int scratch_close(struct scratch *scratch)
{
    struct error err;
    cleanup_free char *path = scratch->path;
    if (!path)
        return 0;
    records_close(scratch->records);
    close_fd(&scratch->dir);
    return walk_remove(AT_FDCWD, path, &err);
}
