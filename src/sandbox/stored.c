/* Reading a file or a folder out of the last commit, with no worker. Nothing is unpacked: entries
 * are looked up in the manifest, and a file's chunks are passed on as bytes. */
#include <string.h>

#include "base/util.h"
#include "sandbox/listing.h"
#include "sandbox/reader.h"
#include "wire/messages.h"

#define HOME_ENTRY (&SANDBOX_HOME[1])
#define MAX_LINKS 40 /* as many as the kernel follows */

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
        if (buf_check(at, err) < 0 || reader_find(reader, at->data, entry, err) < 0)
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
    return buf_check(&rest, err) < 0 ? -1 : reader_find(reader, at->data, entry, err);
}

static int list(struct reader *reader, struct buf *folder, const struct file_sink *sink,
                struct error *err)
{
    buf_puts(folder, "/");
    cleanup_json json_t *listing = listing_new();
    struct manifest_entry entry;
    int found = reader_seek(reader, folder->data, &entry, err);
    for (; found > 0 && strncmp(entry.path, folder->data, folder->length) == 0;
         found = reader_next(reader, &entry, err)) {
        const char *name = entry.path + folder->length;
        if (!strchr(name, '/') && entry.type != ENTRY_DELETED &&
            !listing_add(listing, name, &entry))
            break;
    }
    return found < 0 ? -1 : sink->list(sink->context, listing, err);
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
    cleanup_reader struct reader reader = {0};
    int found = reader_open(&reader, provider, id, err);
    if (found <= 0)
        return found < 0 ? -1 : read_nothing(path, sink, err);

    cleanup_buf struct buf at = {0};
    struct manifest_entry entry;
    if (resolve(&reader, path, &at, &entry, err) < 0)
        return -1;
    if (entry.type == ENTRY_DELETED) /* it was the template's */
        return error_set(err, ERROR_NOT_FOUND, "there is no file /%.300s", at.data);
    if (entry.type == ENTRY_HARD_LINK) {
        buf_truncate(&at, 0);
        buf_puts(&at, entry.target);
        if (reader_find(&reader, buf_text(&at), &entry, err) < 0)
            return -1;
    }
    if (entry.type == ENTRY_FOLDER)
        return list(&reader, &at, sink, err);
    if (entry.type != ENTRY_FILE)
        return error_set(err, ERROR_INVALID, "%.300s is not a file or a folder", path);
    return reader_send(&reader, &entry, sink, err);
}
