/* What a file holds, told as a receipt tells it. Both are pure, and append valid UTF-8. */
#pragma once

#include "base/json_scan.h"

/* A JSON object: bytes, format, and then rows and columns in about 1 KB, or a head of at most
 * `head_bytes`. */
void preview_describe(struct span data, size_t head_bytes, struct buf *out);

/* One line of about 200 bytes at most, such as "CSV, 120 rows: id, name". */
void preview_line(struct span data, struct buf *out);
