/* A line on standard error that follows a copy, if that is a terminal. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress {
    bool enabled;
    bool on_screen;
    int64_t due_ms;
    int64_t files;
    const char *name;
    int64_t done, size;
};

struct progress progress_start(bool wanted);

/* `name` is borrowed until the next file. `size` is -1 if it is not known. */
void progress_file(struct progress *progress, const char *name, int64_t size);
void progress_add(struct progress *progress, int64_t bytes);

/* Call it before anything else is printed, and at the end. */
void progress_clear(struct progress *progress);
