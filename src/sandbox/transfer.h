/* The two ends of a file that travels as a stream. */
#pragma once

#include <sys/types.h>

#include "base/json.h"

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
