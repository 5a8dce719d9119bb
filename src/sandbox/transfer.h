/* The two ends of a file that travels as a stream, and those of one that is in memory. */
#pragma once

#include <sys/types.h>

#include "base/json.h"
#include "base/span.h"

struct file_source {
    int mode; /* or -1 for the old file's, or the usual one */
    bool is_folder;
    /* Returns the number of bytes, 0 at the end, or -1. */
    ssize_t (*read)(void *context, char *data, size_t size, struct error *err);
    void *context;
};

/* Gets `begin` and then `write` for a file, or `list` for a folder. */
struct file_sink {
    int (*begin)(void *context, int64_t size, int mode, struct error *err);
    int (*write)(void *context, const char *data, size_t size, struct error *err);
    int (*list)(void *context, json_t *listing, struct error *err); /* borrows it */
    void *context;
};

/* Gives the bytes, and moves *bytes past what has been read. */
struct file_source file_source_of(struct span *bytes, int mode);

/* Set the first three, and zero the rest. */
struct kept_file {
    struct buf *bytes; /* a file is appended here; if it is NULL, a file is ERROR_NOT_FOUND */
    size_t room;       /* for so many more bytes; more is ERROR_TOO_LARGE */
    json_t **listing;  /* gets a folder's, for the caller to own */
    int mode;
    bool is_too_large; /* for `room`, and not by a limit of the provider's */
};
struct file_sink file_sink_of(struct kept_file *file);

/* Reads the API's {path, text or base64, executable}. *path is borrowed, and is set even after a
 * failure if the file has one. *data is a string of raw bytes, for the caller to own. */
int file_from_json(const json_t *file, const char **path, json_t **data, bool *executable,
                   struct error *err);
