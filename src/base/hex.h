/* Bytes as hex digits, in lower case. */
#pragma once

#include <stddef.h>

/* Fills `out` with size - 1 digits, two for each of the first bytes of `data`, and a NUL. */
static inline void hex_encode(char *out, size_t size, const void *data)
{
    const unsigned char *bytes = data;
    for (size_t i = 0; i + 1 < size; i++)
        out[i] = "0123456789abcdef"[i % 2 ? bytes[i / 2] & 15 : bytes[i / 2] >> 4];
    out[size - 1] = '\0';
}
