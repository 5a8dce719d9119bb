/* Paths as E2B's clients give them. */
#include <limits.h>
#include <string.h>

#include "base/utf8.h"
#include "server/e2b/files/files.h"

int files_resolve(const char *given, bool root, json_t **path, struct error *err)
{
    if (!utf8_is_valid(given, strlen(given)))
        return error_set(err, ERROR_INVALID, "the path %.300s is not UTF-8", given);
    cleanup_buf struct buf clean = {0};
    if (*given != '/')
        buf_puts(&clean, root ? "/root" : SANDBOX_HOME);
    if (*given == '~' && (!given[1] || given[1] == '/'))
        given++;

    while (*(given += strspn(given, "/"))) {
        size_t length = strcspn(given, "/");
        if (length == 2 && memcmp(given, "..", 2) == 0) {
            const char *slash = strrchr(buf_text(&clean), '/');
            buf_truncate(&clean, slash ? (size_t)(slash - clean.data) : 0);
        } else if (length > 1 || *given != '.') {
            buf_puts(&clean, "/");
            buf_append(&clean, given, length);
        }
        given += length;
    }
    if (clean.length >= PATH_MAX)
        return error_set(err, ERROR_INVALID, "a path has at most %d bytes", PATH_MAX - 1);
    *path = clean.failed ? NULL : json_string(clean.length ? clean.data : "/");
    return *path ? 0 : error_no_memory(err);
}
