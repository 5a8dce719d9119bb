/* The Range header of a download. Pure. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct byte_range {
    bool given;
    int64_t first, last; /* as in wire/filesystem.h */
};

/* HTTP lets a server answer any Range with the whole file, and that is the result for all but a
 * single span of bytes. `header` may be NULL. */
struct byte_range byte_range_parse(const char *header);
