/* Reading a Range header. */
#include "server/e2b/files/range.h"

#include <stdlib.h>
#include <string.h>

/* Returns -1 if there are no digits. */
static int64_t take_number(const char **text)
{
    size_t length = strspn(*text, "0123456789");
    int64_t number = length ? strtoll(*text, NULL, 10) : -1;
    *text += length;
    return number;
}

struct byte_range byte_range_parse(const char *header)
{
    const struct byte_range whole = {false, 0, INT64_MAX};
    if (!header || strncasecmp(header, "bytes=", 6) != 0)
        return whole;
    const char *text = header + 6;
    int64_t first = take_number(&text);
    if (*text++ != '-')
        return whole;
    int64_t last = take_number(&text);
    if (*text || (first < 0 && last < 0) || (last >= 0 && last < first))
        return whole;
    if (first < 0)
        return (struct byte_range){true, last ? -last : INT64_MAX, INT64_MAX};
    return (struct byte_range){true, first, last < 0 ? INT64_MAX : last};
}
