/* The two directions of `berth cp`. */
#pragma once

#include "cli/progress.h"
#include "cli/remote.h"

struct copy {
    struct connection connection;
    struct progress progress;
    char *const *sources;
    size_t source_count;
    bool failed; /* something that has been logged keeps the copy from being whole */
};

/* The sources are local paths, or "-". */
int cp_in(struct copy *copy, const struct remote *target, struct error *err);

/* The sources are SESSION:PATH. `target` is a local path, or "-". */
int cp_out(struct copy *copy, const char *target, struct error *err);

/* Reports something that is not a regular file or a folder. */
void cp_leave_out(struct copy *copy, const char *path, bool is_link);
