/* Files that are wholly in memory, as the ends of a stream and as JSON. */
#include "sandbox/transfer.h"

#include "base/base64.h"
#include "base/util.h"

static ssize_t give_piece(void *context, char *data, size_t size, struct error *err)
{
    (void)err;
    struct span *rest = context;
    size = MIN(size, rest->length);
    if (size) {
        memcpy(data, rest->data, size);
        *rest = (struct span){rest->data + size, rest->length - size};
    }
    return (ssize_t)size;
}

struct file_source file_source_of(struct span *bytes, int mode)
{
    return (struct file_source){.mode = mode, .read = give_piece, .context = bytes};
}

static int check_room(struct kept_file *file, size_t more, struct error *err)
{
    file->is_too_large = more > file->room;
    return file->is_too_large ? error_set(err, ERROR_TOO_LARGE, "the file is too large") : 0;
}

static int keep_mode(void *context, int64_t size, int mode, struct error *err)
{
    struct kept_file *file = context;
    if (!file->bytes)
        return error_set(err, ERROR_NOT_FOUND, "that is not a folder");
    file->mode = mode;
    return check_room(file, (size_t)MAX(size, 0), err);
}

static int keep_piece(void *context, const char *data, size_t size, struct error *err)
{
    struct kept_file *file = context;
    if (check_room(file, size, err) < 0)
        return -1;
    file->room -= size;
    buf_append(file->bytes, data, size);
    return buf_check(file->bytes, err);
}

static int keep_listing(void *context, json_t *listing, struct error *err)
{
    const struct kept_file *file = context;
    return (*file->listing = json_incref(listing)) ? 0 : error_no_memory(err);
}

struct file_sink file_sink_of(struct kept_file *file)
{
    return (struct file_sink){
        .begin = keep_mode, .write = keep_piece, .list = keep_listing, .context = file};
}

int file_from_json(const json_t *file, const char **path, json_t **data, bool *executable,
                   struct error *err)
{
    static const char *const fields[] = {"path", "text", "base64", "executable", NULL};
    json_t *text = NULL;
    json_t *base64 = NULL;
    *path = NULL;
    *executable = false;
    if (json_field_string(file, "path", path, err) < 0 || json_only_fields(file, fields, err) < 0 ||
        json_field(file, "text", JSON_STRING, &text, err) < 0 ||
        json_field(file, "base64", JSON_STRING, &base64, err) < 0 ||
        json_field_bool(file, "executable", executable, err) < 0)
        return -1;
    if (!*path || !text == !base64)
        return error_set(err, ERROR_INVALID,
                         "a file has a \"path\", and either \"text\" or \"base64\"");
    cleanup_buf struct buf bytes = {0};
    if (base64 && base64_decode(base64, &bytes, err) < 0)
        return -1;
    *data = text ? json_incref(text) : json_stringn_nocheck(buf_text(&bytes), bytes.length);
    return *data ? 0 : error_no_memory(err);
}
