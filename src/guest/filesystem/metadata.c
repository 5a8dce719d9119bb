/* Metadata in extended attributes. */
#include "guest/filesystem/metadata.h"

#include <linux/limits.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/io.h"
#include "base/util.h"
#include "guest/scan.h"
#include "wire/filesystem.h"

/* Each is ended by a NUL. */
static void list_names(const char *path, struct buf *names)
{
    char *room = listxattr(path, NULL, 0) > 0 ? buf_reserve(names, XATTR_LIST_MAX) : NULL;
    ssize_t length = room ? listxattr(path, room, XATTR_LIST_MAX) : 0;
    if (length > 0)
        buf_grow(names, (size_t)length);
}

static const char *key_of(const char *name)
{
    size_t length = strlen(METADATA_PREFIX);
    return strncmp(name, METADATA_PREFIX, length) == 0 ? name + length : NULL;
}

json_t *metadata_read(int fd)
{
    const struct fd_path path = fd_path_of(fd);
    cleanup_buf struct buf names = {0};
    cleanup_json json_t *metadata = json_object();
    size_t total = 0;
    list_names(path.text, &names);
    for (size_t at = 0; at < names.length; at += strlen(names.data + at) + 1) {
        const char *name = names.data + at;
        char value[METADATA_MAX_BYTES];
        ssize_t length = key_of(name) ? getxattr(path.text, name, value, sizeof value) : -1;
        if (length < 0 || total + strlen(name) + (size_t)length > METADATA_MAX_BYTES)
            continue;
        total += strlen(name) + (size_t)length;
        json_object_set_new(metadata, key_of(name), json_text(value, (size_t)length));
    }
    return json_object_size(metadata) ? TAKE(metadata) : NULL;
}

int metadata_write(int fd, json_t *metadata, struct error *err)
{
    const struct fd_path path = fd_path_of(fd);
    cleanup_buf struct buf names = {0};
    list_names(path.text, &names);
    for (size_t at = 0; at < names.length; at += strlen(names.data + at) + 1)
        if (key_of(names.data + at) && removexattr(path.text, names.data + at) < 0 &&
            errno != ENODATA)
            return error_errno(err, "clear the file's metadata");

    const char *key;
    json_t *value;
    json_object_foreach (metadata, key, value) {
        cleanup_buf struct buf name = {0};
        buf_printf(&name, METADATA_PREFIX "%s", key);
        if (buf_check(&name, err) < 0)
            return -1;
        if (setxattr(path.text, name.data, json_string_value(value), json_string_length(value), 0))
            return error_errno(err, "store the metadata %s%s", key,
                               errno == ENOTSUP ? ", which takes Linux 6.6 or later" : "");
    }
    return buf_check(&names, err);
}
