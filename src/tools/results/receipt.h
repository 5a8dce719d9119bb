/* Describing data to a model that will write code against it: its shape, not its content. */
#pragma once

#include "base/json.h"
#include "tools/results/shape.h"

/* Adds rows, rows_at, and columns or a sample; or, if there are no rows, a head. The columns get
 * what room is left of about 1 KB, so add the other fields first, or count them in `reserved`.
 */
void receipt_describe(json_t *receipt, const struct shape *shape, size_t head_bytes,
                      size_t reserved);

/* Appends a line such as "CSV, 120 rows: id, name". */
void receipt_line(struct buf *out, const struct shape *shape);
