/* The other form of edit: replacing a string that occurs once. Pure.
 *
 * LF and CRLF match each other, and the file keeps its own. */
#pragma once

#include "tools/editing/splice.h"

/* Fills *out and *splice. After ERROR_INVALID, `near` has a struct line_range for each of a few
 * lines that may have been meant. */
int replace_once(const struct text *text, struct span old, struct span new, struct text *out,
                 struct splice *splice, struct buf *near, struct error *err);
