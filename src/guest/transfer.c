/* The put and get operations: files into and out of the home folder. */
#include <fnmatch.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/util.h"
#include "base/walk.h"
#include "guest/guest.h"
#include "guest/home.h"

static int create_file(int home, const struct buf *message, struct error *err)
{
    cleanup_json json_t *header = NULL;
    const char *path = "";
    bool executable = false;
    if (json_parse_object(message->data, message->length, &header, err) < 0 ||
        json_field_string(header, "path", &path, err) < 0 ||
        json_field_bool(header, "executable", &executable, err) < 0)
        return -1;
    return io_create_beneath(home, path, executable ? 0755 : 0644, err);
}

int guest_put(struct guest *guest, struct wire_stream *stream, json_t *request, struct error *err)
{
    (void)guest;
    (void)request;
    cleanup_close int home = home_open_as_user(err);
    cleanup_close int file = -1;
    cleanup_buf struct buf message = {0};
    while (home >= 0) {
        int type = wire_receive(stream, FRAME_MAX_BYTES, &message, NO_DEADLINE, err);
        if (type == MESSAGE_END)
            return message_send_json(stream, MESSAGE_DONE, json_object(), NO_DEADLINE, err);
        if (type == MESSAGE_FILE) {
            close_fd(&file);
            if ((file = create_file(home, &message, err)) < 0)
                return home_blame_request(err);
        } else if (type != MESSAGE_DATA) {
            return type < 0 ? -1 : message_refuse(type, &message, err);
        } else if (io_write_all(file, message.data, message.length, err) < 0) {
            return home_blame_request(err);
        }
    }
    return -1;
}

struct download {
    struct wire_stream *stream;
    const json_t *patterns;
    bool *matched; /* for each pattern */
    int64_t room;
    size_t seen;
};

static bool matches(struct download *download, const char *path)
{
    bool any = false;
    for (size_t i = 0; i < json_array_size(download->patterns); i++) {
        const char *pattern = json_string_value(json_array_get(download->patterns, i));
        size_t length = strlen(pattern);
        /* Literally first, for names such as "report [1].csv". */
        if (strcmp(pattern, ".") == 0 ||
            (strncmp(path, pattern, length) == 0 && (!path[length] || path[length] == '/')) ||
            fnmatch(pattern, path, FNM_PATHNAME | FNM_PERIOD | FNM_LEADING_DIR) == 0)
            any = download->matched[i] = true;
    }
    return any;
}

static int send_file(struct download *download, const struct walk_entry *entry, int file,
                     struct error *err)
{
    json_t *header = json_pack("{s:o, s:b}", "path", json_ctext(entry->path), "executable",
                               (entry->status.st_mode & S_IXUSR) != 0);
    if (message_send_json(download->stream, MESSAGE_FILE, header, NO_DEADLINE, err) < 0)
        return -1;
    download->room -= entry->status.st_size;

    /* No more than it held when we looked: a background process may still be writing. */
    return home_send_data(download->stream, file, (size_t)entry->status.st_size, err);
}

static int visit(void *context, const struct walk_entry *entry, struct error *err)
{
    struct download *download = context;
    if (S_ISDIR(entry->status.st_mode) || !matches(download, entry->path))
        return WALK_ON;
    if (++download->seen > MESSAGE_MAX_TRANSFERS) {
        message_send_notice(download->stream, "more than %d files match; the rest were left out",
                            MESSAGE_MAX_TRANSFERS);
        return WALK_STOP;
    }
    if (!S_ISREG(entry->status.st_mode)) {
        message_send_notice(download->stream, "%s is not a regular file", entry->path);
        return WALK_ON;
    }
    if (entry->status.st_size > download->room) {
        message_send_notice(download->stream, "%s does not fit in SANDBOX_CELL_DOWNLOAD_BYTES",
                            entry->path);
        return WALK_ON;
    }
    struct error why;
    cleanup_close int file =
        io_open_beneath(entry->dir, entry->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK, 0, &why);
    if (file >= 0)
        return send_file(download, entry, file, err);
    message_send_notice(download->stream, "%s", why.message);
    return WALK_ON;
}

int guest_get(struct guest *guest, struct wire_stream *stream, json_t *request, struct error *err)
{
    (void)guest;
    json_t *patterns = json_object_get(request, "patterns");
    cleanup_free bool *matched = calloc(json_array_size(patterns) + 1, sizeof *matched);
    if (!matched)
        return error_no_memory(err);
    struct download download = {.stream = stream,
                                .patterns = patterns,
                                .matched = matched,
                                .room = json_integer_value(json_object_get(request, "max_bytes"))};

    /* The code has run, so whatever it did to its home must not cost the caller its output. */
    cleanup_close int home = home_open_as_user(err);
    int result = home < 0 ? -1 : walk_tree(home, ".", visit, &download, err);
    if (result < 0)
        message_send_notice(stream, "%s", err->message);
    for (size_t i = 0; result == 0 && i < json_array_size(patterns); i++)
        if (!matched[i])
            message_send_notice(stream, "no file matches %s",
                                json_string_value(json_array_get(patterns, i)));
    return message_send_json(stream, MESSAGE_DONE, json_object(), NO_DEADLINE, err);
}
