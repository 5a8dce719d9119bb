/* Applying a layer. Paths here are absolute, and "" is the root. */
#include "cli/template/layer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/util.h"
#include "base/walk.h"
#include "jail/ids.h"
#include "template/template.h"
#include "wire/whiteout.h"

#define MAX_LINKS 40 /* as many as the kernel follows */
#define NOBODY_ID 65534

struct layer {
    struct layering *all;
    struct tar tar;
    /* The real paths of what this layer has brought, which its own deletions spare. A folder that
     * has an entry of its own has its time there, to be set when nothing more is added to it. */
    json_t *brought;
    struct buf pruned; /* the folder that prune is in */
};

struct layering layering_begin(const struct unpacking *job, bool marks_deletions)
{
    return (struct layering){.has_owners = job->has_owners,
                             .marks_deletions = marks_deletions,
                             .stream_room = job->max_bytes,
                             .file_room = job->max_bytes};
}

static int count_entry(struct layering *all, struct error *err)
{
    if (++all->entries > LAYER_MAX_ENTRIES)
        return error_set(err, ERROR_TOO_LARGE, "a template holds at most %d files and folders",
                         LAYER_MAX_ENTRIES);
    return 0;
}

static int append_name(struct buf *path, const char *name, size_t length, struct error *err)
{
    buf_puts(path, "/");
    buf_append(path, name, length);
    size_t depth = 0;
    for (size_t i = 0; i < path->length; i++)
        depth += path->data[i] == '/';
    if (depth > LAYER_MAX_DEPTH || path->length >= PATH_MAX)
        return error_set(err, ERROR_TOO_LARGE, "a path has at most %d names and %d bytes",
                         LAYER_MAX_DEPTH, PATH_MAX - 1);
    return buf_check(path, err);
}

/* Puts the target of the link at `real` in front of `rest`. */
static int follow(struct buf *real, size_t parent, struct buf *rest, struct error *err)
{
    char target[PATH_MAX];
    ssize_t length = readlink(real->data, target, sizeof target);
    if (length <= 0)
        return error_errno(err, "read the link %.300s", real->data);
    cleanup_buf struct buf after = *rest;
    *rest = (struct buf){0};
    buf_printf(rest, "%.*s/%s", (int)length, target, buf_text(&after));
    buf_truncate(real, *target == '/' ? 0 : parent);
    return buf_check(rest, err);
}

/* Gives the path, free of links, of the first `length` bytes of `name`. With `make`, missing
 * folders are made. Without, it returns 0 if there is no such folder. The kernel could follow the
 * links, but then they could lead to any depth, and two names could not be told to be one. */
static int find_folder(struct layer *layer, const char *name, size_t length, bool make,
                       struct buf *real, struct error *err)
{
    cleanup_buf struct buf rest = {0};
    buf_append(&rest, name, length);
    for (int links = 0; rest.length;) {
        size_t parent = real->length;
        size_t part = strcspn(rest.data, "/");
        bool is_dots = part <= 2 && strspn(rest.data, ".") == part;
        if (is_dots && part == 2 && parent)
            buf_truncate(real, (size_t)(strrchr(real->data, '/') - real->data));
        if (!is_dots && append_name(real, rest.data, part, err) < 0)
            return -1;
        buf_consume(&rest, MIN(part + 1, rest.length));
        if (is_dots)
            continue;

        struct stat status = {.st_mode = S_IFDIR};
        bool exists = lstat(real->data, &status) == 0;
        if (S_ISLNK(status.st_mode)) {
            if (++links > MAX_LINKS)
                return error_set(err, ERROR_INVALID, "its links lead in a circle");
            if (follow(real, parent, &rest, err) < 0)
                return -1;
        } else if (!make && (!exists || !S_ISDIR(status.st_mode))) {
            return 0;
        } else if (!S_ISDIR(status.st_mode)) {
            return error_set(err, ERROR_INVALID, "%.300s is not a folder", real->data);
        } else if (!exists && mkdirat(AT_FDCWD, real->data, 0755) < 0) {
            return error_errno(err, "create %.300s", real->data);
        } else if (!exists && count_entry(layer->all, err) < 0) {
            return -1;
        } else if (make && !json_object_get(layer->brought, real->data) &&
                   json_object_set_new_nocheck(layer->brought, real->data, json_null()) < 0) {
            return error_no_memory(err);
        }
    }
    return buf_check(&rest, err) < 0 ? -1 : 1;
}

static int prune_entry(void *context, const struct walk_entry *entry, struct error *err)
{
    struct layer *layer = context;
    cleanup_buf struct buf path = {0};
    buf_printf(&path, "%s/%s", buf_text(&layer->pruned), entry->path);
    if (buf_check(&path, err) < 0)
        return -1;
    if (json_object_get(layer->brought, path.data))
        return WALK_ON;
    return walk_remove(entry->dir, entry->name, err) < 0 ? -1 : WALK_SKIP;
}

/* Removes from a folder what lower layers have put there. */
static int prune(struct layer *layer, const char *folder, struct error *err)
{
    buf_truncate(&layer->pruned, 0);
    buf_puts(&layer->pruned, folder);
    return walk_tree(AT_FDCWD, *folder ? folder : "/", prune_entry, layer, err);
}

static int apply_whiteout(struct layer *layer, struct buf *path, const char *name,
                          struct error *err)
{
    bool marks = layer->all->marks_deletions;
    if (strcmp(name, WHITEOUT_OPAQUE) == 0) {
        if (marks &&
            lsetxattr(path->length ? path->data : "/", TEMPLATE_OPAQUE_XATTR, "y", 1, 0) < 0)
            return error_errno(err, "mark the folder as replaced");
        return marks ? 0 : prune(layer, buf_text(path), err);
    }
    name += strlen(WHITEOUT_PREFIX);
    if (strspn(name, ".") == strlen(name) && strlen(name) <= 2)
        return error_set(err, ERROR_INVALID, "this whiteout names no file");
    if (append_name(path, name, strlen(name), err) < 0)
        return -1;
    if (marks)
        return mknodat(AT_FDCWD, path->data, S_IFCHR, 0) < 0 && errno != EEXIST
                   ? error_errno(err, "mark the file as deleted")
                   : 0;
    if (!json_object_get(layer->brought, path->data))
        return walk_remove(AT_FDCWD, path->data, err);
    struct stat status;
    return lstat(path->data, &status) == 0 && S_ISDIR(status.st_mode)
               ? prune(layer, path->data, err)
               : 0;
}

static int make_hard_link(struct layer *layer, const char *path, const char *target,
                          struct error *err)
{
    cleanup_buf struct buf name = {0};
    cleanup_buf struct buf real = {0};
    if (tar_clean_name(target, &name, err) < 0)
        return error_wrap(err, "the link to %.300s", target);
    const char *last = basename(buf_text(&name));
    int found =
        find_folder(layer, buf_text(&name), (size_t)(last - buf_text(&name)), false, &real, err);
    if (found < 0 || append_name(&real, last, strlen(last), err) < 0)
        return -1;
    if (found && strcmp(real.data, path) == 0)
        return 0;
    if (walk_remove(AT_FDCWD, path, err) < 0)
        return -1;
    if (found && linkat(AT_FDCWD, real.data, AT_FDCWD, path, 0) == 0)
        return 0;
    if (found && errno != ENOENT && errno != EPERM)
        return error_errno(err, "link it to %.300s", target);
    return error_set(err, ERROR_INVALID,
                     "it is a hard link to %.300s, which is no file of the image", target);
}

static int make_file(struct layer *layer, const char *path, int64_t size, struct error *err)
{
    if (tar_spend(&layer->all->file_room, size, err) < 0)
        return -1;
    cleanup_close int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return error_errno(err, "create it");
    if (tar_copy(&layer->tar, file, 0, NULL, err) < 0)
        return -1;
    return ftruncate(file, size) < 0 ? error_errno(err, "write it") : 0;
}

static int set_time(const char *path, struct timespec modified)
{
    const struct timespec times[] = {modified, modified};
    return utimensat(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW);
}

static int set_attributes(struct layering *all, const char *path, struct archive_entry *entry,
                          struct error *err)
{
    mode_t mode = archive_entry_mode(entry);
    uint64_t ids[] = {(uint64_t)archive_entry_uid(entry), (uint64_t)archive_entry_gid(entry)};
    if (!all->has_owners) {
        /* The one user must be able to read the tree, and to remove it. */
        mode |= S_ISDIR(mode) ? S_IRWXU : S_IRUSR;
    } else {
        all->large_ids += MAX(ids[0], ids[1]) >= ID_RANGE_SIZE;
        for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
            ids[i] = ids[i] < ID_RANGE_SIZE ? ids[i] : NOBODY_ID;
        if (fchownat(AT_FDCWD, path, (uid_t)ids[0], (gid_t)ids[1], AT_SYMLINK_NOFOLLOW) < 0)
            return error_errno(err, "set its owner");
    }
    if (!S_ISLNK(mode) && fchmodat(AT_FDCWD, path, mode & ALLPERMS, 0) < 0)
        return error_errno(err, "set its mode");
    /* Python takes a compiled file for stale if its source's time is not the one it knew. */
    struct timespec modified = {archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
    return set_time(path, modified) < 0 ? error_errno(err, "set its time") : 0;
}

static int make_entry(struct layer *layer, const char *path, struct archive_entry *entry,
                      struct error *err)
{
    if (archive_entry_hardlink(entry))
        return make_hard_link(layer, path, archive_entry_hardlink(entry), err);
    mode_t type = archive_entry_filetype(entry);
    struct stat old;
    bool exists = lstat(path, &old) == 0;
    bool merges = exists && S_ISDIR(old.st_mode) && S_ISDIR(type);
    if (exists && !merges && walk_remove(AT_FDCWD, path, err) < 0)
        return -1;

    if (S_ISDIR(type)) {
        if (!merges && mkdirat(AT_FDCWD, path, 0700) < 0)
            return error_errno(err, "create it");
    } else if (S_ISLNK(type)) {
        const char *target = archive_entry_symlink(entry);
        if (symlinkat(target ? target : "", AT_FDCWD, path) < 0)
            return error_errno(err, "create the link");
    } else if (!S_ISREG(type)) {
        layer->all->specials++;
        return 0;
    } else if (make_file(layer, path, archive_entry_size(entry), err) < 0) {
        return -1;
    }
    return set_attributes(layer->all, path, entry, err);
}

static int apply_entry(struct layer *layer, struct archive_entry *entry, struct error *err)
{
    cleanup_buf struct buf name = {0};
    cleanup_buf struct buf path = {0};
    if (count_entry(layer->all, err) < 0 ||
        tar_clean_name(archive_entry_pathname(entry), &name, err) < 0)
        return -1;
    if (!name.length)
        return 0;
    const char *last = basename(name.data);
    bool is_whiteout = is_whiteout_name(last);
    bool deletes = is_whiteout && !layer->all->marks_deletions;
    int found = find_folder(layer, name.data, (size_t)(last - name.data), !deletes, &path, err);
    if (found <= 0)
        return found;
    if (is_whiteout)
        return apply_whiteout(layer, &path, last, err);

    if (append_name(&path, last, strlen(last), err) < 0 ||
        make_entry(layer, path.data, entry, err) < 0)
        return -1;
    json_t *time = S_ISDIR(archive_entry_filetype(entry)) ? json_integer(archive_entry_mtime(entry))
                                                          : json_null();
    return json_object_set_new_nocheck(layer->brought, path.data, time) < 0 ? error_no_memory(err)
                                                                            : 0;
}

static void layer_free(struct layer *layer)
{
    tar_close(&layer->tar);
    json_decref(layer->brought);
    buf_free(&layer->pruned);
}

int layer_apply(struct layering *all, int fd, int64_t offset, int64_t length,
                char digest[DIGEST_SIZE], struct error *err)
{
    __attribute__((cleanup(layer_free))) struct layer layer = {
        .all = all,
        .tar = {.fd = fd, .offset = offset, .length = length, .room = &all->stream_room},
        .brought = json_object()};
    if (tar_open(&layer.tar, err) < 0)
        return -1;
    struct archive_entry *entry;
    int more;
    while ((more = tar_next(&layer.tar, &entry, err)) > 0)
        if (apply_entry(&layer, entry, err) < 0)
            return error_wrap(err, "%.300s", archive_entry_pathname(entry));
    if (more < 0)
        return -1;

    for (void *at = json_object_iter(layer.brought); at;
         at = json_object_iter_next(layer.brought, at))
        if (json_is_integer(json_object_iter_value(at)))
            set_time(json_object_iter_key(at),
                     (struct timespec){json_integer_value(json_object_iter_value(at)), 0});
    return tar_finish(&layer.tar, digest, err);
}

int layering_make_folder(struct layering *all, const char *path, struct buf *real,
                         struct error *err)
{
    cleanup_json json_t *brought = json_object();
    struct layer layer = {.all = all, .brought = brought};
    return find_folder(&layer, path, strlen(path), true, real, err) < 0 ? -1 : 0;
}

void layering_report(const struct layering *all, json_t *report)
{
    json_t *notes = json_object_get(report, "notes");
    if (all->specials)
        json_push_text(notes, "devices and named pipes were left out: %" PRId64, all->specials);
    if (all->large_ids)
        json_push_text(notes,
                       "files with an owner or group above %d were given to nobody: %" PRId64,
                       ID_RANGE_SIZE - 1, all->large_ids);
}
