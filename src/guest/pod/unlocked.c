/* Opening modes for a snapshot, and closing them again. */
#include "guest/pod/unlocked.h"

#include <stdio.h>
#include <string.h>

#include "base/io.h"
#include "base/util.h"
#include "base/walk.h"

struct item {
    struct stat status;
    char *path; /* from the root */
};

struct pass {
    struct buf *items;
    const char *prefix;
    bool again; /* a folder was opened too late for this pass to enter it */
};

static int unlock(void *context, const struct walk_entry *entry, struct error *err)
{
    struct pass *pass = context;
    struct item item = {.status = entry->status};
    mode_t mode = item.status.st_mode;
    mode_t needed = S_ISDIR(mode) ? S_IRUSR | S_IXUSR : S_ISREG(mode) ? S_IRUSR : 0;
    if ((mode & needed) == needed || item.status.st_uid != getuid())
        return WALK_ON;
    if (!buf_reserve(pass->items, sizeof item) ||
        asprintf(&item.path, "%s%s", pass->prefix, entry->path) < 0)
        return error_no_memory(err);
    buf_append(pass->items, &item, sizeof item);
    if (fchmodat(entry->dir, entry->name, (mode | needed) & 07777, 0) < 0)
        return error_errno(err, "make /%.300s readable", item.path);
    pass->again |= entry->closed;
    return WALK_ON;
}

int unlocked_open(struct unlocked *unlocked, struct error *err)
{
    cleanup_close int root = open("/", O_PATH | O_CLOEXEC);
    for (const struct pod_folder *folder = scan_pod_folders; folder->path; folder++) {
        struct pass pass = {&unlocked->items, folder->prefix, folder->prefix != NULL};
        /* Each pass gets one level deeper at least, so this many reach all that a scan does. */
        for (int i = 0; pass.again && i < WALK_MAX_DEPTH; i++) {
            pass.again = false;
            if (walk_tree(root, folder->path, unlock, &pass, err) < 0)
                return -1;
        }
    }
    return 0;
}

static int by_file(const void *one, const void *other)
{
    return scan_compare_files(&((const struct item *)one)->status,
                              &((const struct item *)other)->status);
}

void unlocked_correct(struct unlocked *unlocked, struct scan *scan)
{
    struct scanned *scanned = BUF_ITEMS(&scan->items, struct scanned);
    buf_sort(&unlocked->items, sizeof(struct item), by_file);
    for (size_t i = 0; unlocked->items.length && i < BUF_COUNT(&scan->items, struct scanned); i++) {
        const struct item key = {.status = scanned[i].status};
        const struct item *item = buf_search(&unlocked->items, &key, sizeof key, by_file);
        if (item)
            scanned[i].status.st_mode = item->status.st_mode;
    }
}

static int contents_first(const void *one, const void *other)
{
    return strcmp(((const struct item *)other)->path, ((const struct item *)one)->path);
}

void unlocked_lock_again(struct unlocked *unlocked)
{
    cleanup_close int root = unlocked->items.length ? open("/", O_PATH | O_CLOEXEC) : -1;
    buf_sort(&unlocked->items, sizeof(struct item), contents_first);
    struct item *items = BUF_ITEMS(&unlocked->items, struct item);
    for (size_t i = 0; i < BUF_COUNT(&unlocked->items, struct item); i++) {
        struct error ignored;
        cleanup_close int fd = io_open_beneath(root, items[i].path, O_PATH, 0, &ignored);
        if (fd >= 0)
            chmod(fd_path_of(fd).text, items[i].status.st_mode & 07777);
        free(items[i].path);
    }
    buf_free(&unlocked->items);
}
