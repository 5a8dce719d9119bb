/* Reading a commit's manifest and chunks. */
#include "sandbox/reader.h"

#include <string.h>

#include "base/util.h"

int reader_open(struct reader *reader, struct sandboxes *provider, const char *id,
                struct error *err)
{
    struct native *all = native_of(provider);
    reader->store.all = all;
    reader->store.owner = reader->record.owner;
    if (records_hold(all->records, id, &reader->hold, err) < 0 ||
        records_sandbox_get(all->records, id, &reader->record, &reader->root, err) < 0)
        return -1;
    if (!reader->record.generation)
        return 0;
    return manifest_read_root(&reader->root, &reader->pages, err) < 0 ? -1 : 1;
}

void reader_free(struct reader *reader)
{
    chunk_store_free(&reader->store);
    buf_free(&reader->root);
    buf_free(&reader->pages);
    buf_free(&reader->page);
    records_release_hold(&reader->hold);
}

int reader_next(struct reader *reader, struct manifest_entry *entry, struct error *err)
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

int reader_seek(struct reader *reader, const char *path, struct manifest_entry *entry,
                struct error *err)
{
    const struct manifest_page *pages = BUF_ITEMS(&reader->pages, struct manifest_page);
    reader->next_page = reader->rest.left = 0;
    while (reader->next_page + 1 < BUF_COUNT(&reader->pages, struct manifest_page) &&
           strcmp(pages[reader->next_page + 1].first_path, path) <= 0)
        reader->next_page++;
    int found;
    while ((found = reader_next(reader, entry, err)) > 0 && strcmp(entry->path, path) < 0)
        continue;
    return found;
}

int reader_find(struct reader *reader, const char *path, struct manifest_entry *entry,
                struct error *err)
{
    int found = reader_seek(reader, path, entry, err);
    if (found > 0 && strcmp(entry->path, path) == 0)
        return 0;
    return found < 0 ? -1 : error_set(err, ERROR_NOT_FOUND, "there is no file /%.300s", path);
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

int reader_send(struct reader *reader, struct manifest_entry *entry, const struct file_sink *sink,
                struct error *err)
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
