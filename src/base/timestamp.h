/* Times in the form of RFC 3339, such as 2030-01-02T03:04:05.678Z. Pure. */
#pragma once

#include <stdint.h>

/* It is negative, so a caller with no use for a time before 1970 asks only once. */
#define TIMESTAMP_INVALID INT64_MIN

/* Milliseconds since 1970, or TIMESTAMP_INVALID. Finer digits are dropped. The zone must be there,
 * and may also be written +hh or +hhmm.
 *
 * With `rest`, anything may follow the time, and *rest is set to it. Without, nothing may. */
int64_t timestamp_parse(const char *text, const char **rest);
