/* The rules of .gitignore files. Pure. A path is a list of names, from the top of the tree. */
#pragma once

#include "base/buf.h"

#define IGNORE_FILE ".gitignore"
#define IGNORE_FILE_MAX_BYTES ((size_t)256 * 1024)

/* Zero-initialise it. */
struct ignore {
    struct buf rules;
    struct buf globs;
};

void ignore_free(struct ignore *ignore);

/* Adds the rules of a file whose folder is `depth` names down. Later rules win. */
int ignore_add(struct ignore *ignore, size_t depth, const struct buf *text, struct error *err);

/* Drops the rules that were added for `depth` and beneath, when a walk leaves that folder. */
void ignore_leave(struct ignore *ignore, size_t depth);

/* For a path inside every folder whose rules are held. Its parents are not looked at. */
bool ignore_matches(const struct ignore *ignore, const char *const names[], size_t count,
                    bool is_folder);
