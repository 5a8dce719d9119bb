/* Scanning the writable layers. */
#include "guest/scan.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/xattr.h>

#include "base/io.h"
#include "base/util.h"
#include "base/walk.h"
#include "guest/kernel.h"

#define XATTRS_MAX_BYTES (256 * KIB)
#define OVERLAY_XATTR "user.overlay."

/* The names that src/jail/rootfs.c gives them. */
#define ROOT_LAYER "upper"
#define USR_LAYER "upper-usr"

struct collection {
    struct buf *items;
    const char *prefix;
    const char *left_out;
};

static void scan_free(struct scan *scan)
{
    struct scanned *items = BUF_ITEMS(&scan->items, struct scanned);
    for (size_t i = 0; i < BUF_COUNT(&scan->items, struct scanned); i++) {
        free(items[i].path);
        free(items[i].target);
        buf_free(&items[i].xattrs);
        buf_free(&items[i].extents);
    }
    buf_free(&scan->items);
}

static int compare_paths(const void *one, const void *other)
{
    return strcmp(((const struct scanned *)one)->path, ((const struct scanned *)other)->path);
}

static int open_in_layer(const char *path, struct layers layers, int flags, struct error *err)
{
    bool in_usr = strncmp(path, "usr/", 4) == 0;
    const char *name = layers.in_pod ? "/" : in_usr ? USR_LAYER : ROOT_LAYER;
    cleanup_close int layer = openat(layers.fd, name, O_PATH | O_CLOEXEC);
    return io_open_beneath(layer, in_usr ? path + 4 : path, flags | O_NOFOLLOW, 0, err);
}

int scanned_open(const struct scanned *item, struct layers layers, struct error *err)
{
    int flags = O_RDONLY | O_NONBLOCK | (layers.in_pod ? 0 : O_NOATIME);
    return open_in_layer(item->path, layers, flags, err);
}

static int collect(void *context, const struct walk_entry *entry, struct error *err)
{
    const struct collection *collection = context;
    mode_t mode = entry->status.st_mode;
    if (S_ISSOCK(mode) || (!*collection->prefix && strcmp(entry->path, "tmp") == 0) ||
        (collection->left_out && strcmp(entry->path, collection->left_out) == 0))
        return WALK_SKIP;
    if (entry->closed || strlen(collection->prefix) + strlen(entry->path) > MANIFEST_PATH_MAX)
        return error_set(err, ERROR_TOO_LARGE,
                         "/%s%.100s... is more than %d folders deep, or longer than %d bytes",
                         collection->prefix, entry->path, WALK_MAX_DEPTH - 1, MANIFEST_PATH_MAX);
    if (BUF_COUNT(collection->items, struct scanned) == MANIFEST_MAX_ENTRIES)
        return error_set(err, ERROR_TOO_LARGE, "the workspace has more than %d files and folders",
                         MANIFEST_MAX_ENTRIES);

    struct scanned item = {.status = entry->status};
    char target[PATH_MAX];
    ssize_t length = S_ISLNK(mode) ? readlinkat(entry->dir, entry->name, target, sizeof target) : 0;
    if (length < 0)
        return error_errno(err, "read the link %s", entry->path);
    if (!buf_reserve(collection->items, sizeof item) ||
        asprintf(&item.path, "%s%s", collection->prefix, entry->path) < 0)
        return error_no_memory(err);
    item.target = length ? strndup(target, (size_t)length) : NULL;
    buf_append(collection->items, &item, sizeof item);
    return length && !item.target ? error_no_memory(err) : WALK_ON;
}

static int collect_in_jail(struct buf *items, int layers, const char *left_out, struct error *err)
{
    if (walk_tree(layers, ROOT_LAYER, collect, &(struct collection){items, "", left_out}, err) < 0)
        return -1;
    return walk_tree(layers, USR_LAYER, collect, &(struct collection){items, "usr/", NULL}, err);
}

const struct pod_folder scan_pod_folders[] = {
    {"home", "home/", 0755},        {"var", NULL, 0755},
    {"var/lib", NULL, 0755},        {CHECKPOINT_FOLDER, CHECKPOINT_FOLDER "/", 0755},
    {"var/tmp", "var/tmp/", 01777}, {0},
};

static int collect_in_pod(struct buf *items, const char *left_out, struct error *err)
{
    cleanup_close int root = open("/", O_PATH | O_CLOEXEC);
    for (const struct pod_folder *folder = scan_pod_folders; folder->path; folder++) {
        const struct walk_entry top = {
            .name = ".", .path = folder->path, .status = {.st_mode = S_IFDIR | folder->mode}};
        int step = collect(&(struct collection){items, "", left_out}, &top, err);
        if (step == WALK_ON && folder->prefix)
            step = walk_tree(root, folder->path, collect,
                             &(struct collection){items, folder->prefix, NULL}, err);
        if (step < 0)
            return -1;
    }
    return 0;
}

int scan_compare_files(const struct stat *one, const struct stat *other)
{
    if (one->st_dev != other->st_dev)
        return one->st_dev < other->st_dev ? -1 : 1;
    return (one->st_ino > other->st_ino) - (one->st_ino < other->st_ino);
}

static int compare_inodes(const void *one, const void *other)
{
    const struct scanned *left = *(struct scanned *const *)one;
    const struct scanned *right = *(struct scanned *const *)other;
    int order = scan_compare_files(&left->status, &right->status);
    return order ? order : compare_paths(left, right);
}

/* Each later name of a file gets the first as its target. */
static int find_hard_links(struct scan *scan, struct error *err)
{
    cleanup_buf struct buf shared = {0};
    struct scanned *items = BUF_ITEMS(&scan->items, struct scanned);
    for (size_t i = 0; i < BUF_COUNT(&scan->items, struct scanned); i++)
        if (S_ISREG(items[i].status.st_mode) && items[i].status.st_nlink > 1)
            buf_append(&shared, &(void *){&items[i]}, sizeof(void *));
    buf_sort(&shared, sizeof(void *), compare_inodes);

    const struct scanned *first = NULL;
    for (size_t i = 0; i < BUF_COUNT(&shared, void *); i++) {
        struct scanned *item = BUF_ITEMS(&shared, void *)[i];
        if (!first || scan_compare_files(&first->status, &item->status) != 0)
            first = item;
        else if (!(item->target = strdup(first->path)))
            return error_no_memory(err);
    }
    return buf_check(&shared, err);
}

static bool has_data(const struct scanned *item)
{
    return S_ISREG(item->status.st_mode) && !item->target;
}

static int64_t bytes_on_disk(const struct scanned *item)
{
    return has_data(item) ? MIN(item->status.st_size, item->status.st_blocks * 512) : 0;
}

/* What a restore has to send, which includes the holes within a chunk. */
static int64_t bytes_in_chunks(const struct scanned *item)
{
    int64_t bytes = 0;
    struct cursor extents = cursor_of(&item->extents);
    for (struct manifest_extent extent; manifest_next_extent(&extents, &extent);)
        bytes += extent.chunk.size;
    return bytes;
}

static int check_size(const struct scan *scan, int64_t (*measure)(const struct scanned *),
                      int64_t max_bytes, struct error *err)
{
    const struct scanned *items = BUF_ITEMS(&scan->items, struct scanned);
    const char *largest = "";
    int64_t most = 0;
    int64_t bytes = 0;
    for (size_t i = 0; i < BUF_COUNT(&scan->items, struct scanned); i++) {
        int64_t size = measure(&items[i]);
        largest = size > most ? items[i].path : largest;
        most = MAX(most, size);
        bytes += size;
    }
    if (bytes <= max_bytes)
        return 0;
    return error_set(err, ERROR_TOO_LARGE,
                     "the workspace holds %.1f MiB, over the limit of %g MiB "
                     "(SANDBOX_WORKSPACE_MAX_BYTES); delete files or variables, or move files to "
                     "/tmp. The largest is /%.300s",
                     in_mib(bytes), in_mib(max_bytes), largest);
}

static int read_xattrs(struct scanned *item, int fd, struct error *err)
{
    char names[XATTR_LIST_MAX];
    char value[XATTR_SIZE_MAX];
    struct fd_path path = fd_path_of(fd);
    ssize_t total = listxattr(path.text, names, sizeof names);
    if (total < 0 && errno != ENOTSUP)
        return error_errno(err, "list the attributes of /%s", item->path);

    for (const char *name = names; name < names + total; name += strlen(name) + 1) {
        bool ours = strncmp(name, OVERLAY_XATTR, strlen(OVERLAY_XATTR)) == 0;
        bool users = strncmp(name, "user.", 5) == 0 ||
                     strncmp(name, "system.posix_acl_", 17) == 0 ||
                     strcmp(name, "security.capability") == 0;
        ssize_t length = users ? getxattr(path.text, name, value, sizeof value) : -1;
        if (ours) {
            item->opaque |=
                strcmp(name, OVERLAY_XATTR "opaque") == 0 && length == 1 && *value == 'y';
        } else if (length >= 0) {
            buf_put_string(&item->xattrs, name);
            buf_put_block(&item->xattrs, value, (size_t)length);
        }
    }
    if (item->xattrs.length > XATTRS_MAX_BYTES)
        return error_set(err, ERROR_TOO_LARGE,
                         "/%.300s has more than %zu KiB of extended attributes", item->path,
                         XATTRS_MAX_BYTES / KIB);
    return buf_check(&item->xattrs, err);
}

/* Blocks of zeros at either end are left out. A restore makes holes of them, and the file must be
 * cut the same way after it, or its next change would store its other chunks again. */
static void put_extent(struct buf *extents, off_t offset, const char *data, size_t length)
{
    size_t start = 0;
    while (start < length && chunk_block_is_zeros(data, start, length))
        start += CHUNK_BLOCK_BYTES;
    if (start >= length)
        return;
    size_t last = (length - 1) / CHUNK_BLOCK_BYTES * CHUNK_BLOCK_BYTES;
    while (chunk_block_is_zeros(data, last, length))
        last -= CHUNK_BLOCK_BYTES;
    size_t size = MIN(last + CHUNK_BLOCK_BYTES, length) - start;
    manifest_put_extent(extents, &(struct manifest_extent){(uint64_t)offset + start,
                                                           chunk_ref_of(data + start, size)});
}

int scanned_read(const struct scanned *item, int fd, char *data, size_t size, off_t offset,
                 struct error *err)
{
    ssize_t got = pread(fd, data, size, offset);
    if (got < 0)
        return error_errno(err, "read /%.300s", item->path);
    if (!got || (size_t)got != size)
        return error_set(err, ERROR_INVALID, "/%.300s changed while it was read", item->path);
    return 0;
}

/* One extent for each aligned MiB that has data: from its first data to its last. */
static int read_extents(struct scanned *item, int fd, char *room, struct error *err)
{
    const off_t step = (off_t)CHUNK_FILE_BYTES;
    for (off_t start = 0; (start = lseek(fd, start, SEEK_DATA)) >= 0;) {
        off_t window_end = start + MIN(step - start % step, item->status.st_size - start);
        off_t end = start;
        off_t data = start;
        while (data >= 0 && data < window_end && (end = lseek(fd, data, SEEK_HOLE)) > data)
            data = lseek(fd, end, SEEK_DATA);
        if ((data < 0 || end < 0) && errno != ENXIO)
            return error_errno(err, "read /%.300s", item->path);
        end = MIN(end, window_end);
        size_t size = end > start ? (size_t)(end - start) : 0;
        if (scanned_read(item, fd, room, size, start, err) < 0)
            return -1;
        put_extent(&item->extents, start, room, size);
        start = window_end;
    }
    return errno == ENXIO ? buf_check(&item->extents, err)
                          : error_errno(err, "read /%s", item->path);
}

/* The kernel grants a read lease only then, and only to the file's owner. */
static bool nobody_is_writing(const struct scanned *item, int fd)
{
    uid_t before = (uid_t)setfsuid(item->status.st_uid);
    bool granted = fcntl(fd, F_SETLEASE, F_RDLCK) == 0;
    setfsuid(before);
    return granted;
}

static bool same_time(struct timespec one, struct timespec other)
{
    return one.tv_sec == other.tv_sec && one.tv_nsec == other.tv_nsec;
}

static bool unchanged(const struct scanned *before, const struct scanned *now)
{
    return before && before->settled && before->status.st_ino == now->status.st_ino &&
           before->status.st_size == now->status.st_size &&
           same_time(before->status.st_ctim, now->status.st_ctim) &&
           same_time(before->status.st_atim, now->status.st_atim);
}

static int examine(struct scanned *item, const struct scan *previous, struct layers layers,
                   char *room, struct error *err)
{
    bool is_fifo = S_ISFIFO(item->status.st_mode);
    if (!has_data(item) && !S_ISDIR(item->status.st_mode) && !is_fifo)
        return 0;
    struct scanned *before = buf_search(&previous->items, item, sizeof *item, compare_paths);
    if (has_data(item) && unchanged(before, item)) {
        item->xattrs = before->xattrs;
        item->extents = before->extents;
        before->xattrs = before->extents = (struct buf){0};
        before->settled = false;
        item->settled = true;
        return 0;
    }
    /* To open a FIFO would let a waiting writer go on. */
    cleanup_close int fd =
        is_fifo ? open_in_layer(item->path, layers, O_PATH, err) : scanned_open(item, layers, err);
    if (fd < 0 || read_xattrs(item, fd, err) < 0)
        return -1;
    if (!has_data(item))
        return 0;
    item->settled = !layers.in_pod && nobody_is_writing(item, fd);
    return read_extents(item, fd, room, err);
}

static bool is_before(struct timespec one, struct timespec other)
{
    return one.tv_sec != other.tv_sec ? one.tv_sec < other.tv_sec : one.tv_nsec < other.tv_nsec;
}

void scan_settle(struct scan *scan)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    struct scanned *items = BUF_ITEMS(&scan->items, struct scanned);
    for (size_t i = 0; i < BUF_COUNT(&scan->items, struct scanned); i++)
        items[i].settled &=
            is_before(items[i].status.st_ctim, now) && is_before(items[i].status.st_atim, now);
}

int scan_layers(struct scan *scan, struct layers layers, const char *left_out, int64_t max_bytes,
                struct error *err)
{
    __attribute__((cleanup(scan_free))) struct scan other = {0};
    if ((layers.in_pod ? collect_in_pod(&other.items, left_out, err)
                       : collect_in_jail(&other.items, layers.fd, left_out, err)) < 0)
        return -1;
    buf_sort(&other.items, sizeof(struct scanned), compare_paths);
    if (find_hard_links(&other, err) < 0 || check_size(&other, bytes_on_disk, max_bytes, err) < 0)
        return -1;

    cleanup_free char *room = malloc(CHUNK_FILE_BYTES);
    if (!room)
        return error_no_memory(err);
    for (size_t i = 0; i < BUF_COUNT(&other.items, struct scanned); i++)
        if (examine(&BUF_ITEMS(&other.items, struct scanned)[i], scan, layers, room, err) < 0)
            return -1;
    if (check_size(&other, bytes_in_chunks, max_bytes, err) < 0)
        return -1;
    scan_settle(&other);

    struct scan fresh = other;
    other = *scan;
    *scan = fresh;
    return 0;
}

void scan_seed(struct scan *scan, struct layers layers, const struct manifest_entry *entry)
{
    struct error ignored; /* The first scan then reads the file. */
    struct scanned item = {0};
    cleanup_close int fd =
        layers.in_pod ? -1 : open_in_layer(entry->path, layers, O_PATH, &ignored);
    if (fd < 0 || fstat(fd, &item.status) < 0 || !buf_reserve(&scan->items, sizeof item) ||
        !(item.path = strdup(entry->path)))
        return;
    buf_append(&item.xattrs, entry->xattrs.data, entry->xattrs.left);
    buf_append(&item.extents, entry->extents.data, entry->extents.left);
    item.settled = !item.xattrs.failed && !item.extents.failed;
    buf_append(&scan->items, &item, sizeof item);
}

struct manifest_entry entry_of_status(const char *path, const struct stat *status)
{
    mode_t mode = status->st_mode;
    return (struct manifest_entry){.path = path,
                                   .type = S_ISDIR(mode)   ? ENTRY_FOLDER
                                           : S_ISREG(mode) ? ENTRY_FILE
                                           : S_ISLNK(mode) ? ENTRY_SYMLINK
                                           : S_ISCHR(mode) ? ENTRY_DELETED /* a whiteout */
                                                           : ENTRY_FIFO,
                                   .mode = mode & 07777,
                                   .uid = status->st_uid,
                                   .gid = status->st_gid,
                                   .modified = status->st_mtim,
                                   .size = S_ISREG(mode) ? (uint64_t)status->st_size : 0,
                                   .target = ""};
}

struct manifest_entry scanned_entry(const struct scanned *item)
{
    struct manifest_entry entry = entry_of_status(item->path, &item->status);
    entry.opaque = item->opaque;
    entry.xattrs = cursor_of(&item->xattrs);
    entry.extents = cursor_of(&item->extents);
    if (item->target) {
        entry.target = item->target;
        entry.type = entry.type == ENTRY_FILE ? ENTRY_HARD_LINK : entry.type;
    }
    return entry;
}
