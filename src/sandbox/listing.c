/* Listings of folders. */
#include "sandbox/listing.h"

#include <string.h>

#include "base/percent.h"
#include "base/utf8.h"
#include "wire/messages.h"

json_t *listing_new(void)
{
    return json_pack("{s:[], s:b}", "entries", "truncated", false);
}

bool listing_add(json_t *listing, const char *name, const struct manifest_entry *entry)
{
    static const char *const types[] = {
        [ENTRY_FOLDER] = "folder",  [ENTRY_FILE] = "file",  [ENTRY_SYMLINK] = "link",
        [ENTRY_HARD_LINK] = "file", [ENTRY_FIFO] = "other", [ENTRY_DELETED] = "other"};
    json_t *entries = json_object_get(listing, "entries");
    if (json_array_size(entries) == MESSAGE_MAX_LISTED) {
        json_object_set_new(listing, "truncated", json_true());
        return false;
    }
    json_t *item =
        json_pack("{s:o, s:s, s:I, s:i, s:I}", "name", json_ctext(name), "type", types[entry->type],
                  "size", (json_int_t)entry->size, "mode", (int)(entry->mode & 0777), "modified",
                  (json_int_t)entry->modified.tv_sec);
    if (entry->type == ENTRY_SYMLINK)
        json_object_set_new(item, "target", json_ctext(entry->target));
    if (!utf8_is_valid(name, strlen(name))) {
        cleanup_buf struct buf escaped = {0};
        percent_encode(&escaped, name, "");
        json_object_set_new(item, "escaped_name", json_string(buf_text(&escaped)));
    }
    json_array_append_new(entries, item);
    return true;
}
