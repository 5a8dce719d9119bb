/* Walking a list in a setting. */
#include "base/list.h"

#include <string.h>

#define SEPARATORS ", \t\r\n"

const char *list_next(const char **list, size_t *length)
{
    const char *item = *list + strspn(*list, SEPARATORS);
    *length = strcspn(item, SEPARATORS);
    *list = item + *length;
    return *length ? item : NULL;
}

bool list_has(const char *list, const char *item)
{
    size_t length;
    for (const char *each; (each = list_next(&list, &length));)
        if (length == strlen(item) && strncmp(each, item, length) == 0)
            return true;
    return false;
}
