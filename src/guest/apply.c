/* The apply operation. Each new content is staged beside its file, and each old one is set aside by
 * a rename, so that until the end all can be put back without needing room on the disk. */
#include "wire/apply.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/random.h"
#include "base/util.h"
#include "guest/guest.h"
#include "guest/home.h"

#define SPARE_PREFIX ".edit-"
#define MAX_LINKS 40

struct step {
    enum apply_action action;
    unsigned char expected[CHUNK_DIGEST_BYTES];
    struct buf path;
    size_t existing; /* the length of the path's start whose folders were there before */
    int parent;
    const char *name;
    char spare[sizeof SPARE_PREFIX "0123456789ab"]; /* the new content, and once landed the old */
    struct stat status;
    bool landed;
};

static int changed_meanwhile(const struct step *step, struct error *err)
{
    return error_set(err, ERROR_INVALID,
                     "something else wrote to %.300s during the edit; send the edit again",
                     step->path.data);
}

static int check_content(struct step *step, const char *name, struct error *err)
{
    cleanup_buf struct buf content = {0};
    cleanup_close int fd =
        openat(step->parent, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 && errno == ELOOP)
        return error_set(err, ERROR_INVALID,
                         "%.300s is a symbolic link; move or remove it with run_code",
                         step->path.data);
    if (fd < 0)
        return errno == ENOENT ? changed_meanwhile(step, err)
                               : error_errno(err, "open %.300s", step->path.data);
    if (fstat(fd, &step->status) < 0 || !S_ISREG(step->status.st_mode))
        return changed_meanwhile(step, err);
    if (io_read_all(fd, APPLY_MAX_FILE_BYTES, &content, err) < 0)
        return err->kind == ERROR_TOO_LARGE ? changed_meanwhile(step, err) : -1;
    struct chunk_ref found = chunk_ref_of(buf_text(&content), content.length);
    return memcmp(found.digest, step->expected, sizeof found.digest) == 0
               ? 0
               : changed_meanwhile(step, err);
}

/* A rename over a link would leave the file that was read as it is, and the link gone. */
static int open_parent(int home, struct step *step, struct error *err)
{
    char target[PATH_MAX];
    for (int links = 0; links < MAX_LINKS; links++) {
        step->parent = io_open_parent_beneath(home, step->path.data, &step->name, err);
        if (step->parent < 0)
            return -1;
        ssize_t length = readlinkat(step->parent, step->name, target, sizeof target);
        if (length <= 0 || step->action != APPLY_REPLACE)
            return 0;
        close_fd(&step->parent);
        buf_truncate(&step->path, *target == '/' ? 0 : (size_t)(step->name - step->path.data));
        buf_append(&step->path, target, (size_t)length);
        if (buf_check(&step->path, err) < 0)
            return -1;
    }
    return error_set(err, ERROR_INVALID, "%.300s leads through too many links", step->path.data);
}

static int make_folders(int home, struct step *step, struct error *err)
{
    char *path = step->path.data;
    for (char *slash = path; (slash = strchr(slash, '/')); slash++) {
        *slash = '\0';
        cleanup_close int folder = io_open_beneath(home, path, O_PATH, 0, err);
        *slash = '/';
        if (folder < 0) {
            step->existing = (size_t)(slash - path);
            break;
        }
    }
    return io_make_parents_beneath(home, path, err);
}

static void remove_folders(int home, struct step *step)
{
    struct error ignored;
    char *path = step->path.data;
    for (char *slash;
         path && (slash = strrchr(path, '/')) && (size_t)(slash - path) >= step->existing;) {
        const char *name;
        *slash = '\0';
        cleanup_close int parent = io_open_parent_beneath(home, path, &name, &ignored);
        if (parent >= 0)
            unlinkat(parent, name, AT_REMOVEDIR);
    }
}

static int receive_head(struct wire_stream *stream, struct step *step, struct error *err)
{
    cleanup_buf struct buf head = {0};
    if (message_expect(stream, MESSAGE_PATH, PATH_MAX + KIB, &head, NULL, NO_DEADLINE, err) < 0 ||
        random_hex(step->spare + strlen(SPARE_PREFIX), sizeof step->spare - strlen(SPARE_PREFIX),
                   err) < 0)
        return -1;
    struct cursor cursor = cursor_of(&head);
    step->action = (enum apply_action)cursor_number(&cursor, 1);
    cursor_copy(&cursor, step->expected, sizeof step->expected);
    buf_puts(&step->path, cursor_string(&cursor));
    if (cursor.failed || !step->path.length || step->action > APPLY_CREATE)
        return error_set(err, ERROR_INTERNAL, "a step of the edit is malformed");
    return 0;
}

static int stage(int home, struct wire_stream *stream, struct step *steps, size_t index,
                 struct error *err)
{
    struct step *step = &steps[index];
    if (receive_head(stream, step, err) < 0)
        return -1;
    bool creates = step->action == APPLY_CREATE;
    if ((creates && make_folders(home, step, err) < 0) || open_parent(home, step, err) < 0 ||
        (!creates && check_content(step, step->name, err) < 0))
        return -1;
    for (size_t i = 0; !creates && i < index; i++)
        if (steps[i].status.st_ino == step->status.st_ino &&
            steps[i].status.st_dev == step->status.st_dev)
            return error_set(err, ERROR_INVALID, "two sections lead to the file %.300s; merge them",
                             step->path.data);
    if (step->action == APPLY_REMOVE)
        return 0;

    mode_t mode = steps[creates && index ? index - 1 : index].status.st_mode & ALLPERMS;
    cleanup_close int file =
        openat(step->parent, step->spare, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file >= 0 && home_receive_data(stream, file, err) < 0)
        return -1;
    return file < 0 || fchmod(file, mode) < 0 ? error_errno(err, "write %.300s", step->path.data)
                                              : 0;
}

/* Does the step's one rename, or if it has landed the opposite one. */
static int flip(struct step *step)
{
    bool to_name = (step->action == APPLY_CREATE) != step->landed;
    if (renameat2(step->parent, to_name ? step->spare : step->name, step->parent,
                  to_name ? step->name : step->spare,
                  step->action == APPLY_REPLACE ? RENAME_EXCHANGE : RENAME_NOREPLACE) < 0)
        return -1;
    step->landed = !step->landed;
    return 0;
}

static int land(struct step *step, struct error *err)
{
    if (flip(step) == 0)
        return 0;
    if (errno == EEXIST)
        return error_set(err, ERROR_INVALID, "%.300s exists; remove it first, or use another name",
                         step->path.data);
    return errno == ENOENT ? changed_meanwhile(step, err)
                           : error_errno(err, "replace %.300s", step->path.data);
}

static int apply(int home, struct wire_stream *stream, struct step *steps, size_t count,
                 struct error *err)
{
    for (size_t i = 0; i < count; i++)
        if (stage(home, stream, steps, i, err) < 0)
            return -1;
    for (size_t i = 0; i < count; i++)
        if (land(&steps[i], err) < 0)
            return -1;
    /* Again, now that nobody can open the old files: a write may have come since the staging. */
    for (size_t i = 0; i < count; i++)
        if (steps[i].action != APPLY_CREATE && check_content(&steps[i], steps[i].spare, err) < 0)
            return -1;
    return 0;
}

static void finish(int home, struct step *step, bool undo, struct error *err)
{
    /* ENOENT and EEXIST mean that somebody has since had their own way with that name. */
    if (undo && step->landed && flip(step) < 0 && errno != ENOENT && errno != EEXIST)
        error_format_errno(err, "undo the edit of %.300s, whose old text is in %s beside it",
                           step->path.data, step->spare);
    else if (step->parent >= 0)
        unlinkat(step->parent, step->spare, 0);
    if (undo)
        remove_folders(home, step);
    close_fd(&step->parent);
    buf_free(&step->path);
}

int guest_apply(struct guest *guest, struct wire_stream *stream, json_t *request, struct error *err)
{
    int64_t wanted = 0;
    if (json_field_integer(request, "steps", 1, APPLY_MAX_STEPS, &wanted, err) < 0)
        return -1;
    size_t count = (size_t)wanted;
    struct step steps[APPLY_MAX_STEPS];
    for (size_t i = 0; i < count; i++)
        steps[i] = (struct step){.existing = SIZE_MAX, .parent = -1, .spare = SPARE_PREFIX};

    /* No snapshot may catch half of it. */
    SCOPED_LOCK(&guest->workspace.mutex);
    cleanup_close int home = home_open_as_user(err);
    bool failed = home < 0 || apply(home, stream, steps, count, err) < 0;
    if (failed)
        home_blame_request(err);
    while (count--)
        finish(home, &steps[count], failed, err);
    return failed ? -1 : message_send_json(stream, MESSAGE_DONE, json_object(), NO_DEADLINE, err);
}
