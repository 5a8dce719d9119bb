/* One call of copy_in or copy_out. A survey lists the files and checks the limits, and only then
 * does the transfer change anything. Paths are from the top of the project, on either side.
 *
 * On the host no link is ever followed, so none leads out of the project or into .git. */
#pragma once

#include "cli/mcp/job.h"
#include "cli/mcp/summary.h"
#include "cli/remote.h"

/* Not the home folder itself, whose results, plugins and caches are no part of the project. */
#define SYNC_FOLDER "project"
#define SYNC_HOME_PATH "/home/user/" SYNC_FOLDER

#define SYNC_FILE_MAX_BYTES ((int64_t)100 << 20)

struct wanted {
    char *path; /* "" for everything */
    bool found;
};

struct sync_file {
    char *path;
    bool named; /* itself, and not by its folder */
    bool in_sandbox;
    int64_t sandbox_size;
    mode_t sandbox_mode;
};

struct sync {
    struct job *job;
    struct connection connection;
    const char *top_path;
    int top;
    bool outward;
    bool overwrite;
    struct buf wanted; /* of struct wanted */
    int64_t deadline_ms;

    struct buf files; /* of struct sync_file */
    json_t *record;
    struct summary summary;
};

/* Fills `files`. */
int sync_survey(struct sync *sync, struct error *err);
int sync_transfer(struct sync *sync, struct error *err);

/* Fails once the call has been cancelled, or has taken too long. */
int sync_check(const struct sync *sync, struct error *err);

/* Fetches a file of the sandbox, which must be no larger than its listing said. */
int sync_fetch(struct sync *sync, const char *path, int64_t size, struct buf *content,
               struct error *err);
