/* Writing and reading manifests. */
#include "wire/manifest.h"

#include <string.h>

#define MAGIC "BSNP"
#define FLAG_OPAQUE 1

void manifest_put_header(struct buf *root)
{
    buf_puts(root, MAGIC);
    buf_put_number(root, MANIFEST_VERSION, 4);
}

void manifest_put_page(struct buf *root, const struct manifest_page *page)
{
    buf_put_chunk_ref(root, &page->chunk);
    buf_put_string(root, page->first_path);
}

void manifest_put_entry(struct buf *page, const struct manifest_entry *entry)
{
    buf_put_string(page, entry->path);
    buf_put_number(page, entry->type, 1);
    buf_put_number(page, entry->opaque ? FLAG_OPAQUE : 0, 1);
    buf_put_number(page, entry->mode, 2);
    buf_put_number(page, entry->uid, 4);
    buf_put_number(page, entry->gid, 4);
    buf_put_number(page, (uint64_t)entry->modified.tv_sec, 8);
    buf_put_number(page, (uint64_t)entry->modified.tv_nsec, 4);
    buf_put_number(page, entry->size, 8);
    buf_put_string(page, entry->target);
    buf_put_block(page, entry->xattrs.data, entry->xattrs.left);
    buf_put_block(page, entry->extents.data, entry->extents.left);
}

void manifest_put_extent(struct buf *extents, const struct manifest_extent *extent)
{
    buf_put_number(extents, extent->offset, 8);
    buf_put_chunk_ref(extents, &extent->chunk);
}

static int malformed(struct error *err)
{
    return error_set(err, ERROR_DAMAGED, "the snapshot's manifest is malformed");
}

int manifest_read_root(const struct buf *root, struct buf *pages, struct error *err)
{
    struct cursor cursor = cursor_of(root);
    char magic[sizeof MAGIC - 1];
    cursor_copy(&cursor, magic, sizeof magic);
    unsigned version = (unsigned)cursor_number(&cursor, 4);
    if (memcmp(magic, MAGIC, sizeof magic) != 0 || !version)
        return malformed(err);
    if (version > MANIFEST_VERSION)
        return error_set(err, ERROR_CONFLICT,
                         "the snapshot has format %u, from a newer Berth; this one reads format %d",
                         version, MANIFEST_VERSION);

    if (!cursor.left) /* Every snapshot has a page. This would pass for an empty workspace. */
        return malformed(err);
    for (const char *previous = ""; cursor.left;) {
        struct manifest_page page = {.chunk = cursor_chunk_ref(&cursor)};
        page.first_path = cursor_string(&cursor);
        if (cursor.failed || strcmp(previous, page.first_path) >= 0)
            return malformed(err);
        buf_append(pages, &page, sizeof page);
        previous = page.first_path;
    }
    return buf_check(pages, err);
}

static bool is_plain_path(const char *path)
{
    if (strlen(path) > MANIFEST_PATH_MAX)
        return false;
    for (const char *name = path;; name += strcspn(name, "/") + 1) {
        size_t length = strcspn(name, "/");
        if (length <= 2 && strspn(name, ".") == length)
            return false;
        if (!name[length])
            return true;
    }
}

bool manifest_next_extent(struct cursor *extents, struct manifest_extent *extent)
{
    if (!extents->left)
        return false;
    extent->offset = cursor_number(extents, 8);
    extent->chunk = cursor_chunk_ref(extents);
    return !extents->failed;
}

static bool extents_fit(const struct manifest_entry *entry)
{
    struct cursor extents = entry->extents;
    uint64_t end = 0;
    for (struct manifest_extent extent; manifest_next_extent(&extents, &extent);) {
        if (extent.offset < end || extent.offset > entry->size)
            return false;
        end = extent.offset + extent.chunk.size;
    }
    return !extents.failed && end <= entry->size && (!end || entry->type == ENTRY_FILE);
}

int manifest_next_entry(struct cursor *page, struct manifest_entry *entry, struct error *err)
{
    if (!page->left)
        return 0;
    entry->path = cursor_string(page);
    uint64_t type = cursor_number(page, 1);
    entry->type = (enum entry_type)type;
    entry->opaque = cursor_number(page, 1) & FLAG_OPAQUE;
    entry->mode = (uint32_t)cursor_number(page, 2) & 07777;
    entry->uid = (uint32_t)cursor_number(page, 4);
    entry->gid = (uint32_t)cursor_number(page, 4);
    entry->modified.tv_sec = (time_t)cursor_number(page, 8);
    entry->modified.tv_nsec = (long)cursor_number(page, 4);
    entry->size = cursor_number(page, 8);
    entry->target = cursor_string(page);
    entry->xattrs = cursor_block(page);
    entry->extents = cursor_block(page);

    if (page->failed || type < ENTRY_FOLDER || type > ENTRY_DELETED ||
        !is_plain_path(entry->path) || entry->size > INT64_MAX ||
        entry->modified.tv_nsec >= 1000000000 || !extents_fit(entry) ||
        strlen(entry->target) > MANIFEST_PATH_MAX ||
        (type == ENTRY_HARD_LINK && !is_plain_path(entry->target)))
        return malformed(err);
    return 1;
}
