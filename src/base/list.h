/* Lists as settings spell them: items between commas, blanks or line breaks. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Returns the next item and its length, which is never 0, and moves *list past it. NULL at the end.
 */
const char *list_next(const char **list, size_t *length);

bool list_has(const char *list, const char *item);
