/* Reading a script as people save it. */
#pragma once

#include "base/buf.h"

/* Reads `path`, or standard input for "-", as UTF-8. It also takes UTF-16 with a byte order mark,
 * and the encoding that a Python "coding:" comment names. */
int source_read(const char *path, struct buf *code, struct error *err);

/* Whether a pipe or a file has given us input that nobody has read. Ask after the work, by when a
 * pipe's writer has had time to write. */
bool source_input_is_unread(void);

/* The language that the name's ending, or else the #! line, points to; NULL if neither does. */
const char *source_language(const char *path, const struct buf *code);
