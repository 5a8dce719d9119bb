/* Reading a time. */
#include "base/timestamp.h"

#include <time.h>

int64_t timestamp_parse(const char *text, const char **rest)
{
    struct tm parts = {0};
    const char *at = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    int64_t ms = 0;
    if (at && *at == '.')
        for (int64_t unit = 100; *++at >= '0' && *at <= '9'; unit /= 10)
            ms += (*at - '0') * unit;
    /* Apart, since timegm overwrites the offset. */
    struct tm zone = {0};
    if (!at || !(at = strptime(at, "%z", &zone)) || (*at && !rest))
        return TIMESTAMP_INVALID;
    if (rest)
        *rest = at;
    return ((int64_t)timegm(&parts) - zone.tm_gmtoff) * 1000 + ms;
}
