/* Copying out of a session. Names and modes in a listing are the sandbox's, and are not trusted. */
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/log.h"
#include "base/util.h"
#include "cli/cp.h"
#include "cli/draft.h"

/* A file on its way: straight to `fd`, or if there is a `name`, to a draft that will replace it. */
struct receiver {
    struct copy *copy;
    const char *path; /* in the session */
    int fd;
    int dir;
    const char *name;
    struct draft *draft;
};

static int begin_file(void *context, int64_t size, mode_t mode, struct error *err)
{
    struct receiver *receiver = context;
    progress_file(&receiver->copy->progress, receiver->path, size);
    return receiver->name ? draft_open(receiver->draft, receiver->dir, receiver->name, mode, err)
                          : 0;
}

static int write_piece(void *context, const char *data, size_t length, struct error *err)
{
    struct receiver *receiver = context;
    progress_add(&receiver->copy->progress, (int64_t)length);
    return io_write_all(receiver->name ? receiver->draft->fd : receiver->fd, data, length, err);
}

static int receive(struct receiver *receiver, const char *session, struct error *err)
{
    const struct download download = {begin_file, write_piece, receiver};
    cleanup_json json_t *listing = NULL;
    int result =
        remote_get(&receiver->copy->connection, session, receiver->path, &download, &listing, err);
    if (result == 0 && listing)
        result = error_set(err, ERROR_INVALID, "it is a folder");
    return result < 0 ? error_wrap(err, "%s:%s", session, receiver->path) : 0;
}

static int stream_file(struct copy *copy, const struct remote *source, int fd, struct error *err)
{
    struct receiver receiver = {.copy = copy, .path = source->path, .fd = fd};
    return receive(&receiver, buf_text(&source->session), err);
}

static int save_file(struct copy *copy, const char *session, const char *path, int dir,
                     const char *name, struct error *err)
{
    cleanup_draft struct draft draft = {0};
    struct receiver receiver = {copy, path, -1, dir, name, &draft};
    return receive(&receiver, session, err) < 0 ? -1 : draft_save(&draft, NULL, err);
}

static int make_folder(int dir, const char *name, mode_t mode, struct error *err)
{
    if (mkdirat(dir, name, (mode & ACCESSPERMS) | S_IRWXU) < 0 && errno != EEXIST)
        return error_errno(err, "create the folder %s", name);
    return 0;
}

struct tree {
    struct copy *copy;
    const struct remote *source;
    int top;
    struct buf waiting; /* folders to fill, as paths from the top, each ended by NUL */
};

static void path_in_session(const struct tree *tree, const char *relative, struct buf *path)
{
    buf_puts(path, tree->source->path);
    path_join(path, relative);
}

static int save_entry(struct tree *tree, const char *folder, int dir, const json_t *entry,
                      struct error *err)
{
    cleanup_buf struct buf name = {0};
    cleanup_buf struct buf relative = {0};
    cleanup_buf struct buf path = {0};
    if (remote_entry_name(entry, &name, err) < 0)
        return -1;
    buf_puts(&relative, folder);
    path_join(&relative, name.data);
    path_in_session(tree, buf_text(&relative), &path);
    if (buf_check(&relative, err) < 0 || buf_check(&path, err) < 0)
        return -1;

    const char *type = json_get_text(entry, "type");
    if (strcmp(type, "file") == 0)
        return save_file(tree->copy, buf_text(&tree->source->session), path.data, dir, name.data,
                         err);
    if (strcmp(type, "folder") != 0) {
        cp_leave_out(tree->copy, path.data, strcmp(type, "link") == 0);
        return 0;
    }
    buf_append(&tree->waiting, relative.data, relative.length + 1);
    return make_folder(dir, name.data, (mode_t)json_get_integer(entry, "mode"), err);
}

static int fill_folder(struct tree *tree, const char *folder, struct error *err)
{
    const char *session = buf_text(&tree->source->session);
    cleanup_buf struct buf path = {0};
    cleanup_json json_t *listing = NULL;
    path_in_session(tree, folder, &path);
    cleanup_close int dir =
        io_open_beneath(tree->top, *folder ? folder : ".", O_PATH | O_DIRECTORY, 0, err);
    if (dir < 0 || buf_check(&path, err) < 0 ||
        remote_get(&tree->copy->connection, session, buf_text(&path), NULL, &listing, err) < 0)
        return -1;
    if (!listing)
        return error_set(err, ERROR_CONFLICT, "%s is no longer a folder", buf_text(&path));

    const json_t *entries = json_object_get(listing, "entries");
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (save_entry(tree, folder, dir, json_array_get(entries, i), err) < 0)
            return -1;
    if (json_is_true(json_object_get(listing, "truncated"))) {
        progress_clear(&tree->copy->progress);
        log_error("%s:%s has more entries than can be listed, and only %zu were copied; pack it "
                  "with tar first",
                  session, buf_text(&path), json_array_size(entries));
        tree->copy->failed = true;
    }
    return buf_check(&tree->waiting, err);
}

static int save_tree(struct copy *copy, const struct remote *source, int dir, const char *name,
                     struct error *err)
{
    if (make_folder(dir, name, ACCESSPERMS, err) < 0)
        return -1;
    cleanup_close int top = io_open_beneath(dir, name, O_PATH | O_DIRECTORY, 0, err);
    if (top < 0)
        return -1;
    struct tree tree = {copy, source, top, {0}};
    int result = fill_folder(&tree, "", err);
    for (size_t at = 0; result == 0 && at < tree.waiting.length;) {
        cleanup_free char *folder = strdup(tree.waiting.data + at);
        at += strlen(tree.waiting.data + at) + 1;
        result = folder ? fill_folder(&tree, folder, err) : error_no_memory(err);
    }
    buf_free(&tree.waiting);
    return result;
}

/* Opens the folder that the copy goes into, and gives the copy's name there. The target is the
 * user's own word, so links in it are followed. */
static int open_place(const char *target, const char *source_path, struct buf *name,
                      struct error *err)
{
    int dir = open(target, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir >= 0) {
        path_last_name(name, source_path);
        return dir;
    }
    cleanup_free char *real = realpath(target, NULL);
    cleanup_buf struct buf parent = {0};
    buf_puts(&parent, real ? real : target);
    path_last_name(name, buf_text(&parent));
    while (parent.length && parent.data[parent.length - 1] == '/')
        buf_truncate(&parent, parent.length - 1);
    buf_truncate(&parent, parent.length - MIN(name->length, parent.length));
    path_join(&parent, ".");
    dir = open(buf_text(&parent), O_PATH | O_DIRECTORY | O_CLOEXEC);
    return dir < 0 ? error_errno(err, "%s", target) : dir;
}

static int save_source(struct copy *copy, const struct remote *source, const char *target,
                       struct error *err)
{
    if (strcmp(target, "-") == 0)
        return stream_file(copy, source, STDOUT_FILENO, err);
    struct stat status = {0};
    bool exists = stat(target, &status) == 0;
    /* Such as /dev/null or a FIFO, which a rename would destroy. */
    if (exists && !S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode)) {
        cleanup_close int fd = open(target, O_WRONLY | O_NOCTTY | O_CLOEXEC);
        return fd < 0 ? error_errno(err, "open %s", target) : stream_file(copy, source, fd, err);
    }

    const char *session = buf_text(&source->session);
    cleanup_json json_t *listing = NULL;
    if (remote_get(&copy->connection, session, source->path, NULL, &listing, err) < 0)
        return error_wrap(err, "%s:%s", session, source->path);
    bool needs_folder = copy->source_count > 1 || !*target ||
                        (listing ? exists : target[strlen(target) - 1] == '/');
    if (needs_folder && !S_ISDIR(status.st_mode))
        return error_set(err, ERROR_INVALID, "%s is not a folder", target);

    cleanup_buf struct buf name = {0};
    cleanup_close int dir = open_place(target, source->path, &name, err);
    if (dir < 0 || buf_check(&name, err) < 0)
        return -1;
    return listing ? save_tree(copy, source, dir, name.data, err)
                   : save_file(copy, session, source->path, dir, name.data, err);
}

int cp_out(struct copy *copy, const char *target, struct error *err)
{
    for (size_t i = 0; i < copy->source_count; i++) {
        cleanup_remote struct remote source = {0};
        remote_parse(&source, copy->sources[i]);
        if (save_source(copy, &source, target, err) < 0)
            return -1;
    }
    return 0;
}
