/* Reading /proc/self/cgroup and /proc/self/mountinfo. */
#include "jail/cgroup_find.h"

#include <string.h>

#include "base/util.h"

bool cgroup_list_has(const char *list, const char *word)
{
    while (*list) {
        size_t length = strcspn(list, ", \n");
        if (length == strlen(word) && memcmp(list, word, length) == 0)
            return true;
        list += length + (list[length] != '\0');
    }
    return false;
}

/* Lines read ID:CONTROLLERS:PATH. Cuts `text` up, and returns a pointer into it. */
static const char *own_path(char *text, const char *controller)
{
    for (char *line; (line = strsep(&text, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && (controller ? cgroup_list_has(controllers, controller) : !*controllers))
            return line;
    }
    return NULL;
}

/* mountinfo spells a space as \040. */
static char *unescape(char *field)
{
    char *to = field;
    for (const char *from = field; *from; from++) {
        if (from[0] == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to++ = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
            from += 3;
        } else {
            *to++ = *from;
        }
    }
    *to = '\0';
    return field;
}

/* A line reads: ID PARENT DEVICE ROOT MOUNT_POINT ... - TYPE SOURCE OPTIONS */
static bool match_mount(char *line, const char *controller, const char *own, struct buf *path)
{
    char *tail = strstr(line, " - ");
    if (!tail)
        return false;
    tail += 3;
    const char *type = strsep(&tail, " ");
    strsep(&tail, " ");
    if (!tail || strcmp(type, controller ? "cgroup" : "cgroup2") != 0 ||
        (controller && !cgroup_list_has(tail, controller)))
        return false;

    char *fields[5];
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        if (!(fields[i] = strsep(&line, " ")))
            return false;
    const char *root = unescape(fields[3]);
    size_t shared = strcmp(root, "/") == 0 ? 0 : strlen(root);
    if (strncmp(own, root, shared) != 0 || (own[shared] && own[shared] != '/'))
        return false;
    buf_printf(path, "%s%s", unescape(fields[4]), strcmp(own, "/") == 0 ? "" : own + shared);
    return !path->failed;
}

bool cgroup_find(const char *cgroups, const char *mounts, const char *controller, struct buf *path)
{
    cleanup_free char *cgroups_copy = strdup(cgroups);
    cleanup_free char *mounts_copy = strdup(mounts);
    const char *own = own_path(cgroups_copy, controller);
    /* ".." means that we are outside our cgroup namespace's root, so not beneath any mount. */
    if (!own || strncmp(own, "/..", 3) == 0)
        return false;
    char *rest = mounts_copy;
    for (char *line; (line = strsep(&rest, "\n"));)
        if (match_mount(line, controller, own, path))
            return true;
    return false;
}
