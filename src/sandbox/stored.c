/* Reading a file or a folder out of the last commit, with no worker. Nothing is unpacked: entries
 * are looked up in the manifest, and a file's chunks are passed on as bytes. */
#include <string.h>

#include "base/util.h"
#include "sandbox/chunk_store.h"
#include "sandbox/listing.h"
#include "wire/messages.h"

#define HOME_ENTRY (&SANDBOX_HOME[1])
#define MAX_LINKS 40 /* as many as the kernel follows */

struct reader {
    struct chunk_store store;
    struct buf root;
    struct buf pages;
    struct buf page;
    size_t next_page;
    struct cursor rest; /* of `page` */
};

static void reader_free(struct reader *reader)
{
    chunk_store_free(&reader->store);
    buf_free(&reader->root);
    buf_free(&reader->pages);
    buf_free(&reader->page);
}

/* Returns 1 with the next entry, which is good until the call after, or 0 at the end. */
static int next_entry(struct reader *reader, struct manifest_entry *entry, struct error *err)
{
    if (!reader->rest.left) {
        if (reader->next_page == BUF_COUNT(&reader->pages, struct manifest_page))
            return 0;
        const struct manifest_page *page =
            &BUF_ITEMS(&reader->pages, struct manifest_page)[reader->next_page++];
        if (chunk_store_get(&reader->store, &page->chunk, &reader->page, err) < 0)
            return -1;
        reader->rest = cursor_of(&reader->page);
    }
    return manifest_next_entry(&reader->rest, entry, err);
}

/* The same for the first entry whose path is not before `path`. */
static int seek(struct reader *reader, const char *path, struct manifest_entry *entry,
                struct error *err)
{
    const struct manifest_page *pages = BUF_ITEMS(&reader->pages, struct manifest_page);
    reader->next_page = reader->rest.left = 0;
    while (reader->next_page + 1 < BUF_COUNT(&reader->pages, struct manifest_page) &&
           strcmp(pages[reader->next_page + 1].first_path, path) <= 0)
        reader->next_page++;
    int found;
    while ((found = next_entry(reader, entry, err)) > 0 && strcmp(entry->path, path) < 0)
        continue;
    return found;
}

static int find(struct reader *reader, const char *path, struct manifest_entry *entry,
                struct error *err)
{
    int found = seek(reader, path, entry, err);
    if (found > 0 && strcmp(entry->path, path) == 0)
        return 0;
    return found < 0 ? -1 : error_set(err, ERROR_NOT_FOUND, "there is no file /%.300s", path);
}

/* Follows links as the guest would: only relative ones, and only within the home folder. */
static int resolve(struct reader *reader, const char *path, struct buf *at,
                   struct manifest_entry *entry, struct error *err)
{
    cleanup_buf struct buf rest = {0};
    buf_puts(&rest, path);
    buf_puts(at, HOME_ENTRY);
    for (int links = 0; rest.length;) {
        size_t parent = at->length;
        size_t length = strcspn(rest.data, "/");
        bool up = length == 2 && memcmp(rest.data, "..", 2) == 0;
        bool has_slash = rest.data[length];
        if (up && parent == strlen(HOME_ENTRY))
            return error_set(err, ERROR_INVALID, "%.300s leads outside its folder", path);
        if (up)
            buf_truncate(at, (size_t)(strrchr(at->data, '/') - at->data));
        else if (length > 1 || (length && *rest.data != '.'))
            buf_printf(at, "/%.*s", (int)length, rest.data);
        buf_consume(&rest, length + 1);
        if (buf_check(at, err) < 0 || find(reader, at->data, entry, err) < 0)
            return -1;
        if (has_slash && entry->type != ENTRY_FOLDER && entry->type != ENTRY_SYMLINK)
            return error_set(err, ERROR_NOT_FOUND, "/%.300s is not a folder", at->data);
        if (entry->type != ENTRY_SYMLINK)
            continue;
        if (*entry->target == '/' || ++links > MAX_LINKS)
            return error_set(err, ERROR_INVALID, "%.300s leads outside its folder, or in a circle",
                             path);
        struct buf after = rest;
        rest = (struct buf){0};
        buf_printf(&rest, "%s%s%s", entry->target, has_slash ? "/" : "", buf_text(&after));
        buf_free(&after);
        buf_truncate(at, parent);
    }
    return buf_check(&rest, err) < 0 ? -1 : find(reader, at->data, entry, err);
}

static int list(struct reader *reader, struct buf *folder, const struct file_sink *sink,
                struct error *err)
{
    buf_puts(folder, "/");
    cleanup_json json_t *listing = listing_new();
    struct manifest_entry entry;
    int found = seek(reader, folder->data, &entry, err);
    for (; found > 0 && strncmp(entry.path, folder->data, folder->length) == 0;
         found = next_entry(reader, &entry, err)) {
        const char *name = entry.path + folder->length;
        if (!strchr(name, '/') && !listing_add(listing, name, &entry))
            break;
    }
    return found < 0 ? -1 : sink->list(sink->context, listing, err);
}

static int send_zeros(const struct file_sink *sink, uint64_t count, struct error *err)
{
    static const char zeros[64 * 1024];
    for (size_t step; count; count -= step)
        if (sink->write(sink->context, zeros, step = MIN(count, sizeof zeros), err) < 0)
            return -1;
    return 0;
}

/* `ahead` holds the extents that have not been asked for. */
static int next_chunk(struct reader *reader, struct cursor *ahead, struct buf *data,
                      struct error *err)
{
    struct manifest_extent extent;
    while (chunk_store_may_ask(&reader->store) && manifest_next_extent(ahead, &extent))
        chunk_store_ask(&reader->store, &extent.chunk);
    return chunk_store_take(&reader->store, data, err);
}

static int send_file(struct reader *reader, struct manifest_entry *entry,
                     const struct file_sink *sink, struct error *err)
{
    cleanup_buf struct buf data = {0};
    struct manifest_extent extent;
    struct cursor ahead = entry->extents;
    bool more = manifest_next_extent(&entry->extents, &extent);
    /* The first chunk before the headers, so that most damage can be reported by name. */
    if ((more && next_chunk(reader, &ahead, &data, err) < 0) ||
        sink->begin(sink->context, (int64_t)entry->size, (int)(entry->mode & 0777), err) < 0)
        return -1;
    uint64_t sent = 0;
    while (more) {
        if (send_zeros(sink, extent.offset - sent, err) < 0 ||
            sink->write(sink->context, data.data, data.length, err) < 0)
            return -1;
        sent = extent.offset + data.length;
        more = manifest_next_extent(&entry->extents, &extent);
        if (more && next_chunk(reader, &ahead, &data, err) < 0)
            return -1;
    }
    return send_zeros(sink, entry->size - sent, err);
}

static int read_nothing(const char *path, const struct file_sink *sink, struct error *err)
{
    cleanup_json json_t *empty = listing_new();
    return strcmp(path, ".") == 0 ? sink->list(sink->context, empty, err)
                                  : error_set(err, ERROR_NOT_FOUND, "the session has no files yet");
}

int sandbox_read_stored(struct sandboxes *provider, const char *id, const char *path,
                        const struct file_sink *sink, struct error *err)
{
    if (!*id)
        return read_nothing(path, sink, err);
    struct native *all = native_of(provider);
    struct sandbox_record record = {.generation = 0};
    cleanup_hold struct records_hold hold = {0};
    __attribute__((cleanup(reader_free))) struct reader reader = {
        .store = {.all = all, .owner = record.owner}};
    if (records_hold(all->records, id, &hold, err) < 0 ||
        records_sandbox_get(all->records, id, &record, &reader.root, err) < 0)
        return -1;
    if (!record.generation)
        return read_nothing(path, sink, err);

    cleanup_buf struct buf at = {0};
    struct manifest_entry entry;
    if (manifest_read_root(&reader.root, &reader.pages, err) < 0 ||
        resolve(&reader, path, &at, &entry, err) < 0)
        return -1;
    if (entry.type == ENTRY_HARD_LINK) {
        buf_truncate(&at, 0);
        buf_puts(&at, entry.target);
        if (find(&reader, buf_text(&at), &entry, err) < 0)
            return -1;
    }
    if (entry.type == ENTRY_FOLDER)
        return list(&reader, &at, sink, err);
    if (entry.type != ENTRY_FILE)
        return error_set(err, ERROR_INVALID, "%.300s is not a file or a folder", path);
    return send_file(&reader, &entry, sink, err);
}
