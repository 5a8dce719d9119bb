/* Small parts of bulk data, made fit to show. */
#pragma once

#include "base/json.h"
#include "base/json_scan.h"

/* The length of the longest start of the text that takes at most `limit` bytes in a JSON string. */
size_t excerpt_fit(struct span text, size_t limit);

/* Appends that start as valid UTF-8 with no NUL, and "..." if there was more. */
void excerpt_text(struct buf *out, struct span text, size_t limit);
/* The same of a JSON value: what a string holds, or any other's text without its white space. */
void excerpt_value(struct buf *out, struct span value, size_t limit);

/* A value as a tree, or NULL without memory. Unlike jansson's parser it takes whatever the scanner
 * does. A number that a tree cannot hold becomes a string, which at least keeps its digits. */
json_t *excerpt_tree(struct span value);
