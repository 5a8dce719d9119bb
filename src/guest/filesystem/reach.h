/* Opening a path that a caller or the workload has chosen. Links are followed, but nothing leads to
 * the guest's own descriptors or its part of /proc, and nothing waits. Each returns a descriptor.
 */
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "base/buf.h"

/* With O_PATH and `flags`. A path that runs through a file is ERROR_NOT_FOUND. */
int reach(int dir, const char *path, int flags, struct error *err);
/* Anything but a folder is ERROR_INVALID. */
int reach_folder(const char *path, struct error *err);

/* The folder that holds `path`. Points *name at the path's last part. With `make` it creates the
 * folders that are missing. */
int reach_parent(const char *path, bool make, const char **name, struct error *err);

/* A regular file, to read. */
int reach_to_read(const char *path, struct stat *status, struct error *err);
/* A regular file, emptied or else created, with any folders that lead to it. */
int reach_to_write(const char *path, struct error *err);

bool reach_is_in_proc(int fd);
/* Appends the path at which `fd` is, without links. */
bool reach_locate(int fd, struct buf *path);
