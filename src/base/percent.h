/* Percent-encoding, as in URLs. */
#pragma once

#include "base/buf.h"

/* Escapes all but letters, digits, "-._~" and the characters in `kept`. */
void percent_encode(struct buf *out, const char *text, const char *kept);

/* Refuses a broken escape, and one that stands for NUL. */
int percent_decode(struct buf *out, const char *text, size_t length, struct error *err);
