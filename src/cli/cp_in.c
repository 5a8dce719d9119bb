/* Copying into a session. */
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/util.h"
#include "base/walk.h"
#include "cli/cp.h"
#include "cli/interrupt.h"

/* So that a copy that is killed does not shut everybody out of the session for long. */
#define TURN_IDLE_SECONDS 60

#define STREAM_MODE 0644

struct sender {
    struct copy *copy;
    const char *session;
    const char *source; /* the folder that is being walked */
    const char *top;    /* where that goes */
};

struct reader {
    int fd;
    int64_t left; /* -1 to read to the end */
    struct progress *progress;
};

static ssize_t read_piece(void *context, char *data, size_t size, struct error *err)
{
    struct reader *reader = context;
    if (reader->left == 0)
        return 0;
    struct pollfd fds[] = {{reader->fd, POLLIN, 0}, {interrupt_fd(), POLLIN, 0}};
    clock_poll(fds, ARRAY_SIZE(fds), NO_DEADLINE);
    if (interrupt_check(err) < 0)
        return -1;
    ssize_t got = read(reader->fd, data, reader->left < 0 ? size : MIN(size, (size_t)reader->left));
    if (got < 0)
        return error_errno(err, "read");
    if (got == 0 && reader->left > 0)
        return error_set(err, ERROR_CONFLICT, "it shrank while it was being copied");
    /* Ctrl-C ends the writer of a pipe too, and what it wrote is then not the whole file. */
    if (got == 0)
        return interrupt_check(err);
    reader->left -= reader->left > 0 ? got : 0;
    progress_add(reader->progress, got);
    return got;
}

static void report(struct copy *copy, const json_t *reply)
{
    if (json_array_size(json_object_get(reply, "notices")) ||
        json_object_get(reply, "commit_error"))
        progress_clear(&copy->progress);
    copy->failed |= !connection_report(&copy->connection, reply);
}

/* A NULL `reader` makes a folder. */
static int put(struct sender *sender, const char *path, mode_t mode, struct reader *reader,
               struct error *err)
{
    cleanup_json json_t *reply = NULL;
    const struct http_upload upload = {reader ? reader->left : 0, read_piece, reader};
    if (interrupt_check(err) < 0 || remote_put(&sender->copy->connection, sender->session, path,
                                               mode, reader ? &upload : NULL, &reply, err) < 0)
        return error_wrap(err, "%s:%s", sender->session, path);
    report(sender->copy, reply);
    return 0;
}

static int put_file(struct sender *sender, int fd, const char *path, struct error *err)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return error_errno(err, "examine the source of %s", path);
    bool is_stream = fd == STDIN_FILENO || !S_ISREG(status.st_mode);
    /* Files in /proc and /sys have no blocks, and a size that is not their length. */
    bool is_virtual = !status.st_blocks && status.st_size <= getpagesize();
    struct reader reader = {fd, is_stream || is_virtual ? -1 : status.st_size,
                            &sender->copy->progress};
    progress_file(reader.progress, path, reader.left);
    return put(sender, path, is_stream ? STREAM_MODE : status.st_mode, &reader, err);
}

static int put_entry(void *context, const struct walk_entry *entry, struct error *err)
{
    struct sender *sender = context;
    mode_t mode = entry->status.st_mode;
    cleanup_buf struct buf source = {0};
    cleanup_buf struct buf path = {0};
    buf_puts(&source, sender->source);
    path_join(&source, entry->path);
    buf_puts(&path, sender->top);
    path_join(&path, entry->path);
    if (buf_check(&source, err) < 0 || buf_check(&path, err) < 0)
        return -1;

    if (entry->closed)
        return error_set(err, ERROR_INVALID, "%s is unreadable, a mount, or too deep", source.data);
    if (S_ISDIR(mode))
        return put(sender, path.data, mode, NULL, err);
    /* A link could lead to something that the user never meant to hand to untrusted code. */
    if (!S_ISREG(mode)) {
        cp_leave_out(sender->copy, source.data, S_ISLNK(mode));
        return WALK_ON;
    }
    cleanup_close int fd =
        openat(entry->dir, entry->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? error_errno(err, "open %s", source.data) : put_file(sender, fd, path.data, err);
}

static int put_source(struct sender *sender, const char *source, const char *target, bool inside,
                      struct error *err)
{
    if (strcmp(source, "-") == 0)
        return inside ? error_set(err, ERROR_INVALID, "standard input needs a file's name to go to")
                      : put_file(sender, STDIN_FILENO, target, err);

    cleanup_buf struct buf name = {0};
    cleanup_buf struct buf path = {0};
    path_last_name(&name, source);
    buf_puts(&path, target);
    bool merges = inside && strcmp(buf_text(&name), ".") == 0;
    if (inside && !merges)
        path_join(&path, buf_text(&name));
    if (buf_check(&name, err) < 0 || buf_check(&path, err) < 0)
        return -1;

    struct stat status;
    cleanup_close int fd = open(source, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_errno(err, "open %s", source);
    if (!S_ISDIR(status.st_mode))
        return put_file(sender, fd, buf_text(&path), err);
    if (!merges && put(sender, buf_text(&path), status.st_mode, NULL, err) < 0)
        return -1;
    sender->source = source;
    sender->top = buf_text(&path);
    return walk_tree(fd, ".", put_entry, sender, err);
}

static int put_in_one_turn(struct sender *sender, const char *target, bool inside,
                           struct error *err)
{
    struct copy *copy = sender->copy;
    if (remote_begin_turn(&copy->connection, sender->session, TURN_IDLE_SECONDS, err) < 0)
        return -1;

    int result = 0;
    for (size_t i = 0; result == 0 && i < copy->source_count; i++)
        result = put_source(sender, copy->sources[i], target, inside, err);

    cleanup_json json_t *ended = NULL;
    struct error second;
    if (remote_end_turn(&copy->connection, sender->session, result == 0, &ended,
                        result < 0 ? &second : err) < 0)
        result = -1;
    report(copy, ended);
    return result;
}

/* Returns 1 if the sources go inside the target, and 0 if the one source takes its name. */
static int goes_inside(struct sender *sender, const char *target, bool one_folder,
                       struct error *err)
{
    if (!*target || strcmp(target, ".") == 0)
        return 1;
    bool has_slash = target[strlen(target) - 1] == '/';
    bool several = sender->copy->source_count > 1;
    cleanup_json json_t *listing = NULL;
    bool exists =
        remote_get(&sender->copy->connection, sender->session, target, NULL, &listing, err) == 0;
    if (!exists && err->kind != ERROR_NOT_FOUND)
        return -1;
    if (listing || (!exists && has_slash))
        return listing || !one_folder;
    if (several || (exists && (one_folder || has_slash)))
        return error_set(err, ERROR_INVALID, "%s:%s is not a folder%s", sender->session, target,
                         exists ? "" : "; end it with / to make one");
    return 0;
}

int cp_in(struct copy *copy, const struct remote *target, struct error *err)
{
    /* So that a mistyped name stops the copy before it has changed anything. */
    struct stat status = {0};
    for (size_t i = 0; i < copy->source_count; i++)
        if (strcmp(copy->sources[i], "-") != 0 && stat(copy->sources[i], &status) < 0)
            return error_errno(err, "%s", copy->sources[i]);

    struct sender sender = {.copy = copy, .session = buf_text(&target->session)};
    bool one_folder = copy->source_count == 1 && S_ISDIR(status.st_mode);
    int inside = goes_inside(&sender, target->path, one_folder, err);
    if (inside < 0)
        return -1;
    if (one_folder || copy->source_count > 1)
        return put_in_one_turn(&sender, target->path, inside, err);
    return put_source(&sender, copy->sources[0], target->path, inside, err);
}
