/* The snapshot operation: checkpoint, freeze, scan, and send the chunks that the service lacks. */
#include <string.h>
#include <sys/statvfs.h>
#include <time.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/util.h"
#include "guest/checkpoint.h"
#include "guest/pod/unlocked.h"

#define PAGE_AVERAGE_ENTRIES 128
#define PAGE_FULL_BYTES (256 * KIB)
#define CELL_PATIENCE_SECONDS 5
#define CONTEXTS_ALLOWANCE_SECONDS 60

/* Where a chunk's bytes are: in a file, or if `item` is NULL in the pages. */
struct source {
    struct chunk_ref chunk;
    const struct scanned *item;
    uint64_t offset;
};

struct draft {
    struct buf root;
    struct buf pages;   /* one after another */
    struct buf sources; /* sorted in the end */
};

static void draft_free(struct draft *draft)
{
    buf_free(&draft->root);
    buf_free(&draft->pages);
    buf_free(&draft->sources);
}

/* Checkpoints change with every cell, so they share a page with nothing else. */
static bool page_ends_between(const char *path, const char *next)
{
    size_t length = strlen(CHECKPOINT_FOLDER);
    if ((strncmp(path, CHECKPOINT_FOLDER, length) == 0) !=
        (strncmp(next, CHECKPOINT_FOLDER, length) == 0))
        return true;
    return hash_bytes(HASH_START, path, strlen(path)) / 1024 % PAGE_AVERAGE_ENTRIES == 0;
}

static int write_manifest(const struct scan *scan, struct draft *draft, struct error *err)
{
    const struct scanned *items = BUF_ITEMS(&scan->items, struct scanned);
    size_t count = BUF_COUNT(&scan->items, struct scanned);
    manifest_put_header(&draft->root);
    for (size_t i = 0, first = 0, start = 0; i < count; i++) {
        struct manifest_entry entry = scanned_entry(&items[i]);
        manifest_put_entry(&draft->pages, &entry);
        for (struct manifest_extent extent; manifest_next_extent(&entry.extents, &extent);)
            buf_append(&draft->sources, &(struct source){extent.chunk, &items[i], extent.offset},
                       sizeof(struct source));

        size_t length = draft->pages.length - start;
        if (length > CHUNK_MAX_BYTES)
            return error_set(err, ERROR_TOO_LARGE, "/%.300s has data in too many places",
                             entry.path);
        if (i + 1 < count && length < PAGE_FULL_BYTES &&
            !page_ends_between(entry.path, items[i + 1].path))
            continue;
        struct manifest_page page = {chunk_ref_of(buf_text(&draft->pages) + start, length),
                                     items[first].path};
        manifest_put_page(&draft->root, &page);
        buf_append(&draft->sources, &(struct source){page.chunk, NULL, start},
                   sizeof(struct source));
        first = i + 1;
        start += length;
    }
    buf_sort(&draft->sources, sizeof(struct source), chunk_ref_compare);
    if (BUF_COUNT(&draft->sources, struct source) > CHUNK_MAX_COUNT ||
        draft->root.length > MANIFEST_ROOT_MAX_BYTES)
        return error_set(err, ERROR_TOO_LARGE,
                         "the workspace has too many pieces; remove some files");
    return draft->root.failed || draft->pages.failed || draft->sources.failed ? error_no_memory(err)
                                                                              : 0;
}

static json_t *summarise(struct guest *guest, const struct census *census)
{
    int64_t background = census->processes;
    for (size_t i = 0; i < KERNELS_MAX; i++)
        background -=
            guest->kernels[i].process.pid && !process_has_exited(&guest->kernels[i].process);
    struct statvfs disk = {0};
    fstatvfs(guest->workspace.layers.fd, &disk);
    int64_t in_files = (int64_t)((disk.f_blocks - disk.f_bfree) * disk.f_frsize);
    return json_pack("{s:I, s:I}", "processes", (json_int_t)MAX(background, 0), "memory_bytes",
                     (json_int_t)census->resident_bytes + in_files);
}

static int offer(struct wire_stream *stream, const struct draft *draft, struct error *err)
{
    cleanup_buf struct buf list = {0};
    const struct source *sources = BUF_ITEMS(&draft->sources, struct source);
    for (size_t i = 0; i < BUF_COUNT(&draft->sources, struct source); i++)
        if (i == 0 || chunk_ref_compare(&sources[i - 1], &sources[i]) != 0)
            buf_put_chunk_ref(&list, &sources[i].chunk);
    if (buf_check(&list, err) < 0 || wire_send(stream, MESSAGE_MANIFEST, draft->root.data,
                                               draft->root.length, NO_DEADLINE, err) < 0)
        return -1;
    return wire_send(stream, MESSAGE_CHUNKS, list.data, list.length, NO_DEADLINE, err);
}

static int send_chunk(struct wire_stream *stream, const struct draft *draft,
                      const struct source *source, struct layers layers, struct buf *room,
                      struct error *err)
{
    size_t size = source->chunk.size;
    if (!source->item)
        return wire_send(stream, MESSAGE_DATA, draft->pages.data + source->offset, size,
                         NO_DEADLINE, err);
    char *data = buf_reserve(room, size);
    cleanup_close int fd = data ? scanned_open(source->item, layers, err) : error_no_memory(err);
    if (fd < 0 || scanned_read(source->item, fd, data, size, (off_t)source->offset, err) < 0)
        return -1;
    return wire_send(stream, MESSAGE_DATA, data, size, NO_DEADLINE, err);
}

static int send_wanted(struct wire_stream *stream, const struct draft *draft, struct layers layers,
                       struct error *err)
{
    cleanup_buf struct buf wanted = {0};
    cleanup_buf struct buf room = {0};
    if (message_expect(stream, MESSAGE_WANT, CHUNK_LIST_MAX_BYTES, &wanted, NULL, NO_DEADLINE,
                       err) < 0)
        return -1;
    for (struct cursor list = cursor_of(&wanted); list.left;) {
        struct chunk_ref chunk = cursor_chunk_ref(&list);
        const struct source *source =
            buf_search(&draft->sources, &chunk, sizeof *source, chunk_ref_compare);
        if (!source)
            return error_set(err, ERROR_INTERNAL, "the service wants a chunk that was not offered");
        if (send_chunk(stream, draft, source, layers, &room, err) < 0)
            return -1;
    }
    return message_expect(stream, MESSAGE_END, 0, &wanted, NULL, NO_DEADLINE, err);
}

/* The kernels whose mutexes we have, so that no cell starts in the middle of the snapshot. */
struct held_kernels {
    struct kernel *kernels;
    size_t count;
};

static void release_kernels(struct held_kernels *held)
{
    while (held->count)
        pthread_mutex_unlock(&held->kernels[--held->count].mutex);
}

static int hold_kernels(struct held_kernels *held, int64_t seconds, struct error *err)
{
    /* On the wall clock, because sanitizers know no other timed lock. */
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += MIN(seconds, CELL_PATIENCE_SECONDS);
    for (; held->count < KERNELS_MAX; held->count++)
        if (pthread_mutex_timedlock(&held->kernels[held->count].mutex, &deadline) != 0)
            return error_set(err, ERROR_INVALID,
                             "a cell is still running; wait for "
                             "it to end, or interrupt it");
    return 0;
}

static int save_kernels(struct guest *guest, int64_t seconds, struct wire_stream *stream,
                        struct error *err)
{
    /* However many they are, they must be done before the service gives up on us. */
    int64_t deadline =
        clock_now_ms() + (KERNELS_BUILT_IN * seconds + CONTEXTS_ALLOWANCE_SECONDS) * 1000;
    for (size_t i = 0; i < KERNELS_MAX; i++) {
        int64_t left = MAX((deadline - clock_now_ms()) / 1000, 1);
        bool was_in_use = guest->kernels[i].in_use;
        if (checkpoint_save(guest, &guest->kernels[i], MIN(seconds, left), stream, err) < 0)
            return -1;
        if (was_in_use && !guest->kernels[i].in_use)
            contexts_note_death(&guest->contexts, i);
    }
    return contexts_save(&guest->contexts, err);
}

int guest_snapshot(struct guest *guest, struct wire_stream *stream, json_t *request,
                   struct error *err)
{
    struct workspace *workspace = &guest->workspace;
    SCOPED_LOCK(&workspace->mutex);
    int64_t seconds = json_get_integer(request, "seconds");
    bool variables = !json_is_false(json_object_get(request, "variables"));
    struct census census;
    __attribute__((cleanup(draft_free))) struct draft draft = {0};
    __attribute__((cleanup(release_kernels))) struct held_kernels held = {guest->kernels, 0};
    if (workspace_check_epoch(workspace, request, err) < 0 || hold_kernels(&held, seconds, err) < 0)
        return -1;
    spawner_reap_standby(&guest->spawner);
    int saved = variables ? save_kernels(guest, seconds, stream, err) : 0;
    __attribute__((cleanup(unlocked_lock_again))) struct unlocked unlocked = {0};
    if (freezer_freeze(&workspace->freezer, &census, err) < 0 || saved < 0 ||
        (workspace->layers.in_pod && unlocked_open(&unlocked, err) < 0) ||
        scan_layers(&workspace->scan, workspace->layers, variables ? NULL : CHECKPOINT_FOLDER,
                    json_get_integer(request, "max_bytes"), err) < 0)
        return -1;
    unlocked_correct(&unlocked, &workspace->scan);
    if (write_manifest(&workspace->scan, &draft, err) < 0 || offer(stream, &draft, err) < 0 ||
        message_send_json(stream, MESSAGE_SUMMARY, summarise(guest, &census), NO_DEADLINE, err) <
            0 ||
        send_wanted(stream, &draft, workspace->layers, err) < 0)
        return -1;
    workspace->generation++;
    return 0;
}
