/* Applying a section's operations to a text. Pure.
 *
 * Every byte outside them is kept. A new line ends as the one that it replaces or adjoins does, and
 * a file with no final newline gets none. */
#pragma once

#include "tools/editing/patch.h"

/* After `gap` lines of the old text, `removed` lines gave way to `added` new ones. */
struct splice {
    size_t gap, removed, added;
};

/* Refuses lines that the text does not have, and operations that overlap. */
int splice_check(const struct patch *patch, size_t section, const struct text *text,
                 struct error *err);

/* For a section that has been checked. Fills *out, and appends struct splice in the text's order.
 */
int splice_apply(const struct patch *patch, size_t section, const struct text *text,
                 struct text *out, struct buf *splices, struct error *err);
