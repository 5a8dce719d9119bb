/* Whole reads and writes of descriptors and files. Paths are relative to `dir`, which may be
 * AT_FDCWD. Every descriptor made here is close-on-exec. */
#pragma once

#include <dirent.h>

#include <fcntl.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/buf.h"

/* These two do not allocate, so they are safe between clone and exec. */
int io_write_all(int fd, const void *data, size_t length, struct error *err);
/* Writes to a file that exists, such as one in /proc or a cgroup. */
int io_write_control(int dir, const char *path, const char *text, struct error *err);

/* Reads exactly `length` bytes. End of file is ERROR_LOST and the deadline is ERROR_TIMEOUT. */
int io_read_exact(int fd, void *data, size_t length, int64_t deadline_ms, struct error *err);

/* Append all that is left to `out`. More than `limit` bytes is ERROR_TOO_LARGE. */
int io_read_all(int fd, size_t limit, struct buf *out, struct error *err);
int io_read_file(int dir, const char *path, size_t limit, struct buf *out, struct error *err);

/* Replaces the file `name` in the folder `dir` (a real descriptor) atomically and durably. */
int io_replace_file(int dir, const char *name, const void *data, size_t length, mode_t mode,
                    struct error *err);

/* The confined open: neither "..", an absolute path nor a link leads out of `dir`.
 * Returns the descriptor. */
int io_open_beneath(int dir, const char *path, int flags, mode_t mode, struct error *err);
/* Makes the folders that lead to `path`, beneath `dir`. */
int io_make_parents_beneath(int dir, const char *path, struct error *err);
/* Opens the folder that holds `path`, beneath `dir`, and points *name at the path's last part. */
int io_open_parent_beneath(int dir, const char *path, const char **name, struct error *err);
/* Creates or empties a regular file beneath `dir`, with any folders that lead to it. */
int io_create_beneath(int dir, const char *path, mode_t mode, struct error *err);

/* opendir from `dir`, with further `flags` such as O_NOFOLLOW. NULL, with errno set, on failure. */
DIR *io_open_listing(int dir, const char *path, int flags);

/* A descriptor's name in /proc, for the calls that take no descriptor or none with O_PATH. */
struct fd_path {
    char text[32];
};
struct fd_path fd_path_of(int fd);

/* mkdir -p. */
int io_make_dirs(int dir, const char *path, mode_t mode, struct error *err);

/* For a child that is about to become another program: puts fds[i] at descriptor i, not
 * close-on-exec, and closes every other. Does not allocate. */
#define IO_ARRANGE_MAX 8
int io_arrange_fds(const int *fds, int count, struct error *err);
