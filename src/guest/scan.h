/* What the sandbox has written: a scan of its writable layers, outside /tmp.
 *
 * A file is read only if it may have changed since the scan before. Times alone cannot tell that:
 * a write through a shared mapping changes none, and a write within the same clock tick leaves them
 * equal. So the access time counts too, since mapping a file sets it; and a file is read again next
 * time if somebody has it open for writing, or if its times are not yet in the past.
 * A pod's mounts keep no exact access times, so there every file is read every time. */
#pragma once

#include <sys/stat.h>

#include "wire/manifest.h"

/* Where the sandbox's writes are. A pod has no layers, but a few writable mounts. */
struct layers {
    int fd; /* the folder that holds them; in a pod, /home */
    bool in_pod;
};

struct scanned {
    char *path; /* from the sandbox's root */
    struct stat status;
    bool opaque;
    bool settled; /* while `status` stays the same, so does the rest */
    char *target; /* of a symbolic or hard link, or NULL */
    struct buf xattrs;
    struct buf extents;
};

/* Zero-initialise it. */
struct scan {
    struct buf items; /* of struct scanned, sorted by path */
};

/* Replaces `scan`, which is the one before. The workload must be frozen. `left_out` is NULL or
 * a path outside /usr to pass over. More than `max_bytes` is ERROR_TOO_LARGE. */
int scan_layers(struct scan *scan, struct layers layers, const char *left_out, int64_t max_bytes,
                struct error *err);

/* What a pod's snapshot holds, with the modes that a jail has there. It ends in a NULL path. */
extern const struct pod_folder {
    const char *path;
    const char *prefix; /* of what is in it; NULL if it only leads to another */
    mode_t mode;
} scan_pod_folders[];

/* Orders files by identity, so that two names of one are equal. */
int scan_compare_files(const struct stat *one, const struct stat *other);

/* After a restore: notes a file's content, so that the first scan need not read it. Call it in the
 * order of paths, and then scan_settle. */
void scan_seed(struct scan *scan, struct layers layers, const struct manifest_entry *entry);
void scan_settle(struct scan *scan);

struct manifest_entry scanned_entry(const struct scanned *item);

/* Opens it for reading, without setting its access time. */
int scanned_open(const struct scanned *item, struct layers layers, struct error *err);
/* Reads a part that the scan has found to be there, and so is not empty. */
int scanned_read(const struct scanned *item, int fd, char *data, size_t size, off_t offset,
                 struct error *err);

/* The entry for a file of that status, with nothing but its attributes. */
struct manifest_entry entry_of_status(const char *path, const struct stat *status);
