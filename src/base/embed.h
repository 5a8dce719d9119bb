/* Files built into the binary. scripts/embed.py makes each table; the last entry's path is NULL. */
#pragma once

#include <stddef.h>

struct embedded_file {
    const char *path;
    const char *data;
    size_t size;
};
