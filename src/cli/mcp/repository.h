/* Git's files on the host. They are only read: git itself would run what a config names. */
#pragma once

#include "cli/mcp/ignore.h"

/* Whether git, on any file system, would take the name for ".git". */
bool repository_owns_name(const char *name);

/* Whether the folder is where git keeps a repository, under whatever name. */
bool repository_is_store(int dir);

/* Adds the rules that begin in a folder: its repository's info/exclude, and its .gitignore. */
int repository_read_rules(int dir, size_t depth, struct ignore *ignore, struct error *err);

/* If the folder at the absolute `path` lies inside a repository that does not ignore it, adds the
 * rules of the folders above it. `names` then gets the way down from the repository's top, as
 * pointers into `path`, which is cut up. */
int repository_read_outer_rules(char *path, struct buf *names, struct ignore *ignore,
                                struct error *err);
