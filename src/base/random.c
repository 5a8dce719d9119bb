/* Unguessable names and keys. */
#include "base/random.h"

#include <unistd.h>

int random_hex(char *out, size_t size, struct error *err)
{
    if (getentropy(out, size - 1) < 0)
        return error_errno(err, "read random bytes");
    for (size_t i = 0; i < size - 1; i++)
        out[i] = "0123456789abcdef"[out[i] & 15];
    out[size - 1] = '\0';
    return 0;
}
