/* One watch: its folders, and the changes in them. */
#include "guest/filesystem/watch.h"

#include <limits.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>

#include "base/cursor.h"
#include "base/io.h"
#include "base/util.h"
#include "base/walk.h"
#include "guest/filesystem/entry.h"
#include "guest/filesystem/reach.h"
#include "guest/scan.h"

#define QUEUE_MAX_BYTES (4 * MIB)
#define FOLDERS_MAX 20000
#define FOLDER_NAMES_MAX_BYTES (4 * MIB)

#define ARRIVED (IN_CREATE | IN_MOVED_TO)
#define REMOVED (IN_DELETE | IN_DELETE_SELF)
#define LEFT (IN_MOVED_FROM | IN_MOVE_SELF)
#define INTERESTS (ARRIVED | REMOVED | LEFT | IN_MODIFY | IN_ATTRIB | IN_EXCL_UNLINK)

struct folder {
    int number; /* inotify's */
    char *name; /* from the top, which is ""; NULL if it is no longer there */
};

struct watch {
    int inotify;
    char *top;
    bool recursive, with_entries;
    struct buf folders; /* by number */
    size_t name_bytes;
    bool has_lost_folders;
    struct buf queue;
    bool failed;
    struct error failure;
};

static int compare_numbers(const void *one, const void *other)
{
    return ((const struct folder *)one)->number - ((const struct folder *)other)->number;
}

static struct folder *find_folder(const struct watch *watch, int number)
{
    return buf_search(&watch->folders, &(struct folder){.number = number}, sizeof(struct folder),
                      compare_numbers);
}

static void lose_folder(struct watch *watch, struct folder *folder)
{
    watch->name_bytes -= folder->name ? strlen(folder->name) : 0;
    free(TAKE(folder->name));
    watch->has_lost_folders = true;
}

/* They stay watched for now. If they have only moved within the tree they get their new names in a
 * moment, and nothing that happens in them is missed. */
static void lose_tree(struct watch *watch, const char *name)
{
    struct folder *folders = BUF_ITEMS(&watch->folders, struct folder);
    for (size_t i = 0; i < BUF_COUNT(&watch->folders, struct folder); i++)
        if (folders[i].name && path_covers(name, folders[i].name))
            lose_folder(watch, &folders[i]);
}

static void drop_lost_folders(struct watch *watch)
{
    struct folder *folders = BUF_ITEMS(&watch->folders, struct folder);
    size_t kept = 0;
    for (size_t i = 0; i < BUF_COUNT(&watch->folders, struct folder); i++)
        if (folders[i].name)
            folders[kept++] = folders[i];
        else
            inotify_rm_watch(watch->inotify, folders[i].number);
    buf_truncate(&watch->folders, kept * sizeof *folders);
    watch->has_lost_folders = false;
}

static int add_folder(struct watch *watch, int fd, const char *name, struct error *err)
{
    if (BUF_COUNT(&watch->folders, struct folder) == FOLDERS_MAX ||
        watch->name_bytes > FOLDER_NAMES_MAX_BYTES)
        return error_set(err, ERROR_TOO_LARGE,
                         "a watcher covers at most %d directories, with %zu MiB of paths",
                         FOLDERS_MAX, FOLDER_NAMES_MAX_BYTES / MIB);
    int number = inotify_add_watch(watch->inotify, fd_path_of(fd).text, INTERESTS);
    if (number < 0 && errno == ENOSPC)
        return error_set(err, ERROR_TOO_LARGE,
                         "the host can watch no more directories (fs.inotify.max_user_watches)");
    if (number < 0)
        return error_errno(err, "watch %.300s/%.300s", watch->top, name);

    /* New numbers only rise, so the order holds. */
    if (!find_folder(watch, number))
        buf_append(&watch->folders, &(struct folder){.number = number}, sizeof(struct folder));
    struct folder *folder = find_folder(watch, number);
    if (folder && folder->name)
        lose_folder(watch, folder);
    if (!folder || !(folder->name = strdup(name)))
        return error_no_memory(err);
    watch->name_bytes += strlen(name);
    return 0;
}

static const char *join(struct buf *path, const char *folder, const char *name)
{
    buf_puts(path, folder);
    if (*folder && *name && strcmp(folder, "/") != 0)
        buf_puts(path, "/");
    buf_puts(path, name);
    return buf_text(path);
}

/* One round of collecting. */
struct round {
    struct watch *watch;
    struct accounts *accounts;
};

static int report(const struct round *round, const char *name, uint32_t mask, struct error *err)
{
    struct watch *watch = round->watch;
    if (watch->queue.length >= QUEUE_MAX_BYTES)
        return error_set(err, ERROR_TOO_LARGE,
                         "the watcher has missed events, because %zu MiB of them were waiting; "
                         "make a new one, and read it more often",
                         QUEUE_MAX_BYTES / MIB);
    const char *type = mask & ARRIVED     ? "EVENT_TYPE_CREATE"
                       : mask & REMOVED   ? "EVENT_TYPE_REMOVE"
                       : mask & LEFT      ? "EVENT_TYPE_RENAME"
                       : mask & IN_MODIFY ? "EVENT_TYPE_WRITE"
                                          : "EVENT_TYPE_CHMOD";
    struct error ignored; /* It may be gone already. */
    cleanup_buf struct buf path = {0};
    json_t *entry = watch->with_entries && !(mask & (REMOVED | LEFT))
                        ? entry_describe(round->accounts, join(&path, watch->top, name), &ignored)
                        : NULL;
    cleanup_json json_t *change = json_pack(
        "{s:o, s:s, s:o*}", "name", json_ctext(*name ? name : "."), "type", type, "entry", entry);
    cleanup_buf struct buf text = {0};
    json_append(&text, change);
    if (buf_check(&text, err) < 0)
        return -1;
    buf_put_block(&watch->queue, text.data, text.length);
    return buf_check(&watch->queue, err);
}

struct descent {
    struct watch *watch;
    const char *name;          /* where it began */
    const struct round *round; /* if what it finds is news */
};

static int add_found(void *context, const struct walk_entry *found, struct error *err)
{
    const struct descent *descent = context;
    cleanup_buf struct buf path = {0};
    const char *name = join(&path, descent->name, found->path);
    bool has_data = S_ISREG(found->status.st_mode) && found->status.st_size;
    if (buf_check(&path, err) < 0 ||
        (descent->round && (report(descent->round, name, IN_CREATE, err) < 0 ||
                            (has_data && report(descent->round, name, IN_MODIFY, err) < 0))))
        return -1;
    if (!S_ISDIR(found->status.st_mode) || found->closed || path.length >= PATH_MAX)
        return WALK_SKIP;
    cleanup_close int fd = reach(found->dir, found->name, O_DIRECTORY | O_NOFOLLOW, err);
    if (fd < 0)
        return err->kind == ERROR_NOT_FOUND ? WALK_SKIP : -1;
    return add_folder(descent->watch, fd, name, err) < 0 ? -1 : WALK_ON;
}

/* A new folder may be filled before it is watched, so what it holds by then is reported too. */
static int add_arrival(const struct round *round, const char *name, bool is_new, struct error *err)
{
    cleanup_buf struct buf path = {0};
    cleanup_close int fd =
        reach(AT_FDCWD, join(&path, round->watch->top, name), O_DIRECTORY | O_NOFOLLOW, err);
    if (fd >= 0 && add_folder(round->watch, fd, name, err) == 0 &&
        walk_tree(fd, ".", add_found, &(struct descent){round->watch, name, is_new ? round : NULL},
                  err) == 0)
        return 0;
    return err->kind == ERROR_NOT_FOUND || err->errnum == ENOENT || err->errnum == EACCES ? 0 : -1;
}

static int handle(const struct round *round, const struct inotify_event *event, struct error *err)
{
    struct watch *watch = round->watch;
    if (event->mask & IN_Q_OVERFLOW)
        return error_set(err, ERROR_TOO_LARGE,
                         "the watcher has missed events, because they came faster than they were "
                         "read (fs.inotify.max_queued_events); make a new one");
    struct folder *folder = find_folder(watch, event->wd);
    if (folder && event->mask & IN_IGNORED)
        lose_folder(watch, folder);
    /* What happens to a folder below the top is reported by its parent. */
    if (!folder || !folder->name || (!event->len && *folder->name))
        return 0;

    cleanup_buf struct buf path = {0};
    const char *name = join(&path, folder->name, event->len ? event->name : "");
    if (buf_check(&path, err) < 0 || report(round, name, event->mask, err) < 0)
        return -1;
    if (!watch->recursive || !(event->mask & IN_ISDIR))
        return 0;
    if (event->mask & IN_MOVED_FROM)
        lose_tree(watch, name);
    return event->mask & ARRIVED ? add_arrival(round, name, event->mask & IN_CREATE, err) : 0;
}

/* Only what is there now, or a busy workload could keep us here. */
static int read_events(const struct round *round, struct error *err)
{
    int left;
    if (ioctl(round->watch->inotify, FIONREAD, &left) < 0)
        return error_errno(err, "ask for events");
    while (left > 0) {
        _Alignas(struct inotify_event) char events[16 * KIB];
        ssize_t got = read(round->watch->inotify, events, sizeof events);
        if (got <= 0)
            return error_errno(err, "read events");
        left -= (int)got;
        for (const char *at = events; at < events + got;) {
            const struct inotify_event *event = (const void *)at;
            if (handle(round, event, err) < 0)
                return -1;
            at += sizeof *event + event->len;
        }
    }
    return 0;
}

bool watch_collect(struct watch *watch)
{
    cleanup_accounts struct accounts accounts = {0};
    watch->failed =
        watch->failed || read_events(&(struct round){watch, &accounts}, &watch->failure) < 0;
    if (watch->has_lost_folders)
        drop_lost_folders(watch);
    return !watch->failed;
}

int watch_take(struct watch *watch, struct buf *changes, struct error *err)
{
    if (!watch_collect(watch) && !watch->queue.length) {
        *err = watch->failure;
        return -1;
    }
    *changes = watch->queue;
    watch->queue = (struct buf){0};
    return buf_check(changes, err);
}

int watch_fd(const struct watch *watch)
{
    return watch->inotify;
}

int watch_open(const json_t *request, struct watch **out, struct error *err)
{
    const char *path = json_get_text(request, "path");
    cleanup_close int top = reach_folder(path, err);
    if (top < 0)
        return -1;
    if (reach_is_in_proc(top))
        return error_set(err, ERROR_INVALID, "%.300s is in /proc, which reports no changes", path);

    cleanup_watch struct watch *watch = malloc(sizeof *watch);
    if (!watch)
        return error_no_memory(err);
    *watch = (struct watch){.top = strdup(path),
                            .recursive = json_is_true(json_object_get(request, "recursive")),
                            .with_entries = json_is_true(json_object_get(request, "entries"))};
    if ((watch->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) < 0)
        return error_errno(err, "the host allows no more watchers (fs.inotify.max_user_instances)");
    if (!watch->top)
        return error_no_memory(err);
    if (add_folder(watch, top, "", err) < 0 ||
        (watch->recursive &&
         walk_tree(top, ".", add_found, &(struct descent){watch, "", NULL}, err) < 0))
        return -1;
    *out = TAKE(watch);
    return 0;
}

void watch_close(struct watch **pointer)
{
    struct watch *watch = TAKE(*pointer);
    if (!watch)
        return;
    for (size_t i = 0; i < BUF_COUNT(&watch->folders, struct folder); i++)
        free(BUF_ITEMS(&watch->folders, struct folder)[i].name);
    close_fd(&watch->inotify);
    buf_free(&watch->folders);
    buf_free(&watch->queue);
    free(watch->top);
    free(watch);
}
