/* Percent-encoding. */
#include "base/percent.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

void percent_encode(struct buf *out, const char *text, const char *kept)
{
    for (; *text; text++) {
        if (isalnum((unsigned char)*text) || strchr("-._~", *text) || strchr(kept, *text))
            buf_append(out, text, 1);
        else
            buf_printf(out, "%%%02X", (unsigned char)*text);
    }
}

int percent_decode(struct buf *out, const char *text, size_t length, struct error *err)
{
    for (size_t i = 0; i < length; i++) {
        char byte = text[i];
        if (byte == '%') {
            if (length - i < 3 || !isxdigit((unsigned char)text[i + 1]) ||
                !isxdigit((unsigned char)text[i + 2]))
                return error_set(err, ERROR_INVALID,
                                 "the URL has a broken escape; write %% as %%25");
            byte = (char)strtol((const char[]){text[i + 1], text[i + 2], '\0'}, NULL, 16);
            i += 2;
        }
        if (!byte)
            return error_set(err, ERROR_INVALID, "the URL must not contain %%00");
        buf_append(out, &byte, 1);
    }
    return buf_check(out, err);
}
