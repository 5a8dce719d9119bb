/* Comparing the home folder before and after a run. */
#include "guest/changes.h"

#include <fcntl.h>
#include <string.h>

#include "base/hash.h"
#include "base/util.h"
#include "base/walk.h"
#include "guest/home.h"

#define PATH_MAX_BYTES 512

/* Tools fill these; nobody asked for what is in them. */
static const char *const unlisted_folders[] = {".cache", ".config", ".git",        ".ipython",
                                               ".local", ".npm",    "__pycache__", "node_modules"};

struct scan {
    const struct buf *before; /* NULL in the first scan */
    struct buf *found;        /* fingerprints in the first scan, pointers to paths in the second */
    size_t seen;
    bool complete;
};

static uint64_t fingerprint(const struct walk_entry *entry)
{
    const struct stat *status = &entry->status;
    /* ctime, because `cp -p` and `touch` can set mtime back. */
    const uint64_t facts[] = {status->st_ino, (uint64_t)status->st_size,
                              (uint64_t)status->st_ctim.tv_sec, (uint64_t)status->st_ctim.tv_nsec};
    return hash_bytes(hash_bytes(HASH_START, entry->path, strlen(entry->path)), facts,
                      sizeof facts);
}

static int compare_fingerprints(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a;
    uint64_t right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static int note_if_changed(struct scan *scan, const char *path, uint64_t print)
{
    if (buf_search(scan->before, &print, sizeof print, compare_fingerprints))
        return WALK_ON;
    if (strlen(path) > PATH_MAX_BYTES) {
        scan->complete = false;
        return WALK_ON;
    }
    size_t count = scan->found->length / sizeof(char *);
    char *room = count < MESSAGE_MAX_FILES ? buf_reserve(scan->found, sizeof(char *)) : NULL;
    char *copy = room ? strdup(path) : NULL;
    if (!copy)
        return WALK_STOP;
    buf_append(scan->found, &copy, sizeof copy);
    return WALK_ON;
}

static int visit(void *context, const struct walk_entry *entry, struct error *err)
{
    (void)err;
    struct scan *scan = context;
    if (++scan->seen > CHANGES_MAX_SCANNED)
        return WALK_STOP;
    if (S_ISDIR(entry->status.st_mode)) {
        for (size_t i = 0; i < ARRAY_SIZE(unlisted_folders); i++)
            if (strcmp(entry->name, unlisted_folders[i]) == 0)
                return WALK_SKIP;
        scan->complete &= !entry->closed;
        return WALK_ON;
    }
    if (strncmp(entry->name, UPLOAD_PREFIX, strlen(UPLOAD_PREFIX)) == 0)
        return WALK_ON;
    uint64_t print = fingerprint(entry);
    if (scan->before)
        return note_if_changed(scan, entry->path, print);
    buf_append(scan->found, &print, sizeof print);
    return WALK_ON;
}

static bool scan_home(const struct buf *before, struct buf *found)
{
    struct scan scan = {before, found, 0, true};
    struct error ignored; /* The user may have removed the folder. */
    cleanup_close int home = home_open(&ignored);
    return walk_tree(home, ".", visit, &scan, &ignored) != WALK_STOP && scan.complete;
}

void changes_start(struct changes *changes)
{
    scan_home(NULL, &changes->before);
    buf_sort(&changes->before, sizeof(uint64_t), compare_fingerprints);
}

void changes_free(struct changes *changes)
{
    buf_free(&changes->before);
}

json_t *changes_list(const struct changes *changes, bool *complete)
{
    cleanup_buf struct buf found = {0};
    *complete = scan_home(&changes->before, &found);

    buf_sort(&found, sizeof(char *), compare_paths);
    char **paths = BUF_ITEMS(&found, char *);
    json_t *list = json_array();
    for (size_t i = 0; i < BUF_COUNT(&found, char *); i++) {
        json_array_append_new(list, json_ctext(paths[i]));
        free(paths[i]);
    }
    return list;
}
