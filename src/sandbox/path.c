/* Cleaning callers' paths. */
#include "sandbox/path.h"

#include <limits.h>
#include <string.h>

#include "wire/messages.h"

int sandbox_path_clean(const char *path, struct buf *out, struct error *err)
{
    const char *rest = path;
    size_t home = strlen(SANDBOX_HOME);
    if (!*path || strlen(path) > SANDBOX_PATH_MAX)
        return error_set(err, ERROR_INVALID, "a path is 1 to %d bytes long", SANDBOX_PATH_MAX);
    if (strncmp(path, SANDBOX_HOME, home) == 0 && (!path[home] || path[home] == '/'))
        rest += home;
    else if (*path == '/')
        return error_set(err, ERROR_INVALID, "the path %.200s is not in " SANDBOX_HOME, path);

    size_t start = out->length;
    for (size_t length; *(rest += strspn(rest, "/")); rest += length) {
        length = strcspn(rest, "/");
        if (length == 2 && memcmp(rest, "..", 2) == 0)
            return error_set(err, ERROR_INVALID, "the path %.200s must not contain \"..\"", path);
        if (length > NAME_MAX)
            return error_set(err, ERROR_INVALID, "the path %.200s has a name longer than %d bytes",
                             path, NAME_MAX);
        if (length == 1 && *rest == '.')
            continue;
        buf_puts(out, out->length > start ? "/" : "");
        buf_append(out, rest, length);
    }
    if (out->length == start)
        buf_puts(out, ".");
    return buf_check(out, err);
}
