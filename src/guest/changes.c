/* Comparing the home folder before and after a run. */
#include "guest/changes.h"

#include <fcntl.h>
#include <string.h>

#include "base/util.h"
#include "base/walk.h"
#include "wire/messages.h"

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
    const uint64_t prime = 0x100000001b3; /* FNV-1a */
    uint64_t hash = 0xcbf29ce484222325;
    for (const char *c = entry->path; *c; c++)
        hash = (hash ^ (unsigned char)*c) * prime;
    for (size_t i = 0; i < sizeof facts; i++)
        hash = (hash ^ ((const unsigned char *)facts)[i]) * prime;
    return hash;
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
    const struct buf *before = scan->before;
    if (before->length && bsearch(&print, before->data, before->length / sizeof print, sizeof print,
                                  compare_fingerprints))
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
    return WALK_ON; /* NOLINT(clang-analyzer-unix.Malloc): `found` has it. */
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
    return walk_tree(AT_FDCWD, SANDBOX_HOME, visit, &scan, &ignored) != WALK_STOP && scan.complete;
}

void changes_start(struct changes *changes)
{
    struct buf *before = &changes->before;
    scan_home(NULL, before);
    if (before->length)
        qsort(before->data, before->length / sizeof(uint64_t), sizeof(uint64_t),
              compare_fingerprints);
}

void changes_free(struct changes *changes)
{
    buf_free(&changes->before);
}

json_t *changes_list(const struct changes *changes, bool *complete)
{
    cleanup_buf struct buf found = {0};
    *complete = scan_home(&changes->before, &found);

    char **paths = (char **)(void *)found.data;
    size_t count = found.length / sizeof *paths;
    if (count)
        qsort(paths, count, sizeof *paths, compare_paths);
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(list, json_ctext(paths[i]));
        free(paths[i]);
    }
    return list;
}
