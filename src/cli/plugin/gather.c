/* Reading a folder, and what folders and archives share: links and the wrapping folder. */
#include "cli/plugin/gather.h"

#include <libgen.h>
#include <limits.h>
#include <string.h>

#include "base/io.h"
#include "base/walk.h"

#define MAX_LINKS 200

static void gathering_free(struct gathering *found)
{
    package_free(&found->package);
    json_decref(found->links);
}

int gather_link(struct gathering *found, const char *path, const char *target, struct error *err)
{
    if (package_check_path(path, err) < 0)
        return -1;
    if (json_object_size(found->links) >= MAX_LINKS)
        return error_set(err, ERROR_TOO_LARGE, "%s: the package has more than %d links", path,
                         MAX_LINKS);
    return json_object_set_new(found->links, path, json_ctext(target)) < 0 ? error_no_memory(err)
                                                                           : 0;
}

static int visit(void *context, const struct walk_entry *entry, struct error *err)
{
    struct gathering *found = context;
    mode_t mode = entry->status.st_mode;
    if (package_skips(entry->name))
        return WALK_SKIP;
    if (package_check_path(entry->path, err) < 0)
        return -1;
    if (S_ISDIR(mode))
        return entry->closed
                   ? error_set(err, ERROR_INVALID, "%s: the folder cannot be read, or is a mount",
                               entry->path)
                   : WALK_ON;
    if (S_ISLNK(mode)) {
        char target[PATH_MAX] = "";
        if (readlinkat(entry->dir, entry->name, target, sizeof target - 1) < 0)
            return error_errno(err, "%s", entry->path);
        return gather_link(found, entry->path, target, err);
    }
    if (!S_ISREG(mode))
        return error_set(err, ERROR_INVALID, "%s: it is no file, folder or link", entry->path);

    cleanup_buf struct buf data = {0};
    if (package_check_room(&found->package, entry->path, (size_t)entry->status.st_size, err) < 0)
        return -1;
    cleanup_close int fd =
        openat(entry->dir, entry->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "%s", entry->path);
    if (io_read_all(fd, PACKAGE_MAX_BYTES, &data, err) < 0)
        return error_wrap(err, "%s", entry->path);
    return package_add(&found->package, entry->path, buf_text(&data), data.length, mode & S_IXUSR,
                       err);
}

/* What follows `folder` in `path`: "" or from a slash on. NULL if it is not in that folder. */
static const char *beneath(const char *path, const char *folder)
{
    return path_covers(folder, path) ? path + strlen(folder) : NULL;
}

static size_t count_beneath(json_t *by_path, const char *folder)
{
    size_t count = 0;
    const char *path;
    json_t *value;
    json_object_foreach (by_path, path, value)
        count += beneath(path, folder) != NULL;
    return count;
}

static int strip_paths(json_t **by_path, size_t length, struct error *err)
{
    cleanup_json json_t *old = *by_path;
    const char *path;
    json_t *value;
    *by_path = json_object();
    json_object_foreach (old, path, value)
        if (json_object_set(*by_path, path + length, value) < 0)
            return error_no_memory(err);
    return 0;
}

static int unwrap(struct gathering *found, struct error *err)
{
    const char *first = json_object_iter_key(json_object_iter(found->package.files));
    if (!first || !strchr(first, '/'))
        return 0;
    cleanup_free char *top = strndup(first, strcspn(first, "/"));
    if (!top)
        return error_no_memory(err);
    if (package_data(&found->package, top) || json_object_get(found->links, top) ||
        count_beneath(found->package.files, top) < json_object_size(found->package.files) ||
        count_beneath(found->links, top) < json_object_size(found->links))
        return 0;
    return strip_paths(&found->package.files, strlen(top) + 1, err) < 0
               ? -1
               : strip_paths(&found->links, strlen(top) + 1, err);
}

static void drop_last_part(struct buf *path)
{
    const char *slash = strrchr(buf_text(path), '/');
    buf_truncate(path, slash ? (size_t)(slash - path->data) : 0);
}

/* By names alone, so that no file outside the package is ever looked at. */
static int follow(const char *path, const char *target, struct buf *out, struct error *err)
{
    bool escapes = *target == '/';
    buf_puts(out, path);
    drop_last_part(out);
    for (const char *part = target; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        if (length == 2 && strncmp(part, "..", 2) == 0) {
            escapes = escapes || !out->length;
            drop_last_part(out);
        } else if (length != 1 || *part != '.') {
            buf_printf(out, "%s%.*s", out->length ? "/" : "", (int)length, part);
        }
        part += length;
    }
    if (escapes)
        return error_set(err, ERROR_INVALID, "%s: the link to %.200s leads out of the package",
                         path, target);
    return buf_check(out, err);
}

/* Returns 0 if the target is not there yet, or holds links that must be copied first. */
static int copy_link(struct gathering *found, const char *link, const char *target,
                     struct error *err)
{
    cleanup_buf struct buf source = {0};
    if (follow(link, target, &source, err) < 0)
        return -1;
    if (count_beneath(found->links, buf_text(&source)))
        return 0;
    cleanup_json json_t *files = json_copy(found->package.files);
    int copied = 0;
    const char *path;
    json_t *file;
    json_object_foreach (files, path, file) {
        const char *rest = beneath(path, buf_text(&source));
        const json_t *data = json_object_get(file, "data");
        cleanup_buf struct buf copy = {0};
        if (!rest)
            continue;
        buf_printf(&copy, "%s%s", link, rest);
        if (buf_check(&copy, err) < 0 ||
            package_add(&found->package, copy.data, json_string_value(data),
                        json_string_length(data), json_is_true(json_object_get(file, "executable")),
                        err) < 0)
            return -1;
        copied = 1;
    }
    return copied;
}

static int copy_links(struct gathering *found, struct error *err)
{
    for (size_t before = 0; before != json_object_size(found->links);) {
        before = json_object_size(found->links);
        const char *link;
        json_t *target;
        void *next;
        json_object_foreach_safe(found->links, next, link, target)
        {
            int copied = copy_link(found, link, json_string_value(target), err);
            if (copied < 0)
                return -1;
            if (copied)
                json_object_del(found->links, link);
        }
    }
    const char *left = json_object_iter_key(json_object_iter(found->links));
    return left ? error_set(err, ERROR_INVALID,
                            "%s: the link leads to no file of the package, or in a circle", left)
                : 0;
}

static void name_archive(const char *file, struct buf *name)
{
    const char *end = strstr(file, ".tar.");
    end = end ? end : strrchr(file, '.');
    buf_append(name, file, end ? (size_t)(end - file) : strlen(file));
}

static int read_path(const char *path, struct gathering *found, struct buf *name, struct error *err)
{
    cleanup_free char *given = strdup(path);
    if (!given)
        return error_no_memory(err);
    const char *last = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    if ((strcmp(last, "SKILL.md") == 0 || strcmp(last, "plugin.json") == 0) &&
        access(path, F_OK) == 0)
        path = dirname(given);

    struct stat status;
    cleanup_close int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_errno(err, "cannot be read");
    if (!S_ISDIR(status.st_mode)) {
        name_archive(last, name);
        return gather_archive(fd, found, err);
    }
    cleanup_free char *whole = realpath(path, NULL);
    buf_puts(name, whole ? strrchr(whole, '/') + 1 : "");
    return walk_tree(fd, ".", visit, found, err);
}

int gather_package(const char *path, struct package *package, struct buf *name, struct error *err)
{
    __attribute__((cleanup(gathering_free))) struct gathering found = {.links = json_object()};
    if (read_path(path, &found, name, err) < 0 || unwrap(&found, err) < 0 ||
        copy_links(&found, err) < 0)
        return -1;
    *package = found.package;
    found.package.files = NULL;
    return buf_check(name, err);
}
