/* Copying the surveyed files. Each is judged by three versions: the source's, the destination's,
 * and the one in the record, which both sides last had in common. */
#include <string.h>

#include "base/clock.h"
#include "base/cursor.h"
#include "base/io.h"
#include "base/util.h"
#include "cli/draft.h"
#include "cli/mcp/ignore.h"
#include "cli/mcp/record.h"
#include "cli/mcp/sync.h"

#define PROGRESS_EVERY_MS 500
#define EXECUTE_BITS (S_IXUSR | S_IXGRP | S_IXOTH)

struct verdict {
    enum fate fate;
    const char *why;     /* or NULL */
    bool takes_execute;  /* the source has gained or lost its execute bit, and so shall the copy */
    struct version next; /* for the record, if it is copied or unchanged */
};

static struct verdict judge(const struct version *from, const struct version *to,
                            const struct version *last, bool overwrite)
{
    struct verdict verdict = {.next = *from};
    verdict.takes_execute = from->executable != to->executable &&
                            (overwrite || (last->exists && from->executable != last->executable));
    if (version_same_content(from, to))
        verdict.fate = verdict.takes_execute ? FATE_COPIED : FATE_UNCHANGED;
    else if (!to->exists || overwrite || version_same_content(to, last))
        verdict.fate = FATE_COPIED;
    else
        verdict.fate = version_same_content(from, last) ? FATE_KEPT : FATE_CONFLICT;
    return verdict;
}

int sync_check(const struct sync *sync, struct error *err)
{
    if (sync->job->cancelled)
        return error_set(err, ERROR_CANCELLED, "cancelled");
    if (clock_now_ms() > sync->deadline_ms)
        return error_set(err, ERROR_TIMEOUT, "it has taken too long; name fewer paths");
    return 0;
}

struct fetch {
    const struct sync *sync;
    int64_t max_bytes;
    struct buf *content;
};

static int begin_fetch(void *context, int64_t size, mode_t mode, struct error *err)
{
    (void)size, (void)mode;
    return sync_check(((struct fetch *)context)->sync, err);
}

static int keep_piece(void *context, const char *data, size_t length, struct error *err)
{
    const struct fetch *fetch = context;
    if ((int64_t)(fetch->content->length + length) > fetch->max_bytes)
        return error_set(err, ERROR_TOO_LARGE, "it is too large, or still growing");
    buf_append(fetch->content, data, length);
    return buf_check(fetch->content, err) < 0 ? -1 : sync_check(fetch->sync, err);
}

int sync_fetch(struct sync *sync, const char *path, int64_t size, struct buf *content,
               struct error *err)
{
    struct fetch fetch = {sync, size, content};
    const struct download download = {begin_fetch, keep_piece, &fetch};
    cleanup_buf struct buf there = {0};
    cleanup_json json_t *listing = NULL;
    buf_printf(&there, SYNC_FOLDER "/%s", path);
    if (buf_check(&there, err) < 0 ||
        remote_get(&sync->connection, sync->job->session, there.data, &download, &listing, err) < 0)
        return -1;
    return listing ? error_set(err, ERROR_CONFLICT, "it has become a folder") : 0;
}

static ssize_t give_piece(void *context, char *data, size_t size, struct error *err)
{
    (void)err;
    struct cursor *cursor = context;
    size = MIN(size, cursor->left);
    cursor_copy(cursor, data, size);
    return (ssize_t)size;
}

static int send_file(struct sync *sync, const char *path, const struct buf *content, mode_t mode,
                     struct error *err)
{
    struct cursor cursor = cursor_of(content);
    const struct http_upload upload = {(int64_t)content->length, give_piece, &cursor};
    cleanup_buf struct buf there = {0};
    buf_printf(&there, SYNC_FOLDER "/%s", path);
    if (buf_check(&there, err) < 0)
        return -1;
    return remote_put(&sync->connection, sync->job->session, there.data, mode, &upload, NULL, err);
}

/* Opens the host's folder that holds `path`, through no link. */
static int open_parent(int top, const char *path, bool make, const char **name, struct error *err)
{
    cleanup_close int dir = fcntl(top, F_DUPFD_CLOEXEC, 0);
    *name = path;
    for (const char *slash; dir >= 0 && (slash = strchr(*name, '/')); *name = slash + 1) {
        cleanup_close int parent = take_fd(&dir);
        cleanup_free char *folder = strndup(*name, (size_t)(slash - *name));
        if (!folder || (make && mkdirat(parent, folder, ACCESSPERMS) < 0 && errno != EEXIST) ||
            (dir = openat(parent, folder, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)) < 0)
            return error_errno(err, "open its folder");
    }
    return dir < 0 ? error_errno(err, "open its folder") : take_fd(&dir);
}

/* Fills nothing if there is no such file. */
static int read_host(int top, const char *path, struct stat *status, struct buf *content,
                     struct version *version, struct error *err)
{
    const char *name;
    cleanup_close int dir = open_parent(top, path, false, &name, err);
    if (dir < 0)
        return err->errnum == ENOENT ? 0 : -1;
    cleanup_close int fd =
        openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, status) < 0)
        return errno == ENOENT ? 0 : error_errno(err, "open it");
    if (!S_ISREG(status->st_mode))
        return error_set(err, ERROR_CONFLICT, "it is no longer a file");
    if (io_read_all(fd, (size_t)SYNC_FILE_MAX_BYTES, content, err) < 0)
        return -1;
    *version = version_of(content, status->st_mode);
    return 0;
}

static mode_t with_execute(mode_t mode, bool executable)
{
    mode &= ACCESSPERMS & ~(mode_t)EXECUTE_BITS;
    return executable ? mode | S_IXUSR | (mode & (S_IRGRP | S_IROTH)) >> 2 : mode;
}

static int write_host(int top, const struct sync_file *file, const struct buf *content,
                      const struct stat *seen, bool takes_execute, struct error *err)
{
    const char *name;
    cleanup_close int dir = open_parent(top, file->path, true, &name, err);
    cleanup_draft struct draft draft = {0};
    if (dir < 0 || draft_open(&draft, dir, name, file->sandbox_mode | S_IRUSR, err) < 0 ||
        io_write_all(draft.fd, content->data, content->length, err) < 0)
        return -1;
    /* Some file systems have no modes. */
    if (takes_execute && draft.replaces)
        fchmod(draft.fd, with_execute(seen->st_mode, file->sandbox_mode & S_IXUSR));
    return draft_save(&draft, seen, err);
}

/* One file's trouble does not stop the others. Only our own words are quoted, never a name. */
static int give_up_on(struct verdict *verdict, const struct error *err)
{
    verdict->fate = FATE_FAILED;
    verdict->why = err->errnum                    ? strerrordesc_np(err->errnum)
                   : err->kind == ERROR_TOO_LARGE ? "too large, or still growing"
                                                  : "it changed during the copy";
    return 0;
}

static int copy_in(struct sync *sync, const struct sync_file *file, struct verdict *verdict,
                   struct error *err)
{
    struct version from = {0}, last = record_get(sync->record, file->path);
    struct version to = {.exists = file->in_sandbox, .executable = file->sandbox_mode & S_IXUSR};
    struct stat status = {0};
    cleanup_buf struct buf content = {0};
    if (read_host(sync->top, file->path, &status, &content, &from, err) < 0)
        return give_up_on(verdict, err);
    if (!from.exists) {
        *verdict = (struct verdict){.fate = FATE_LEFT_OUT, .why = "deleted during the copy"};
        return 0;
    }
    /* Times are the sandbox's to set, so only the bytes can say that a file is the same. */
    if (to.exists && (file->sandbox_size == from.size || file->sandbox_size == last.size)) {
        cleanup_buf struct buf theirs = {0};
        if (sync_fetch(sync, file->path, file->sandbox_size, &theirs, err) < 0)
            return err->kind == ERROR_TOO_LARGE ? give_up_on(verdict, err) : -1;
        to = version_of(&theirs, file->sandbox_mode);
    }

    /* Or the next copy_out would take a difference in that bit for the sandbox's doing. */
    if (!last.exists)
        last = (struct version){.exists = true, .executable = to.executable};
    *verdict = judge(&from, &to, &last, sync->overwrite);
    if (verdict->fate != FATE_COPIED)
        return 0;
    bool executable = to.exists && !verdict->takes_execute ? to.executable : from.executable;
    mode_t mode =
        executable == from.executable ? status.st_mode : with_execute(status.st_mode, executable);
    return send_file(sync, file->path, &content, mode, err);
}

static int copy_out(struct sync *sync, const struct sync_file *file, struct verdict *verdict,
                    struct error *err)
{
    cleanup_buf struct buf content = {0};
    cleanup_buf struct buf ours = {0};
    if (sync_fetch(sync, file->path, file->sandbox_size, &content, err) < 0)
        return err->kind == ERROR_TOO_LARGE || err->kind == ERROR_NOT_FOUND
                   ? give_up_on(verdict, err)
                   : -1;
    struct version from = version_of(&content, file->sandbox_mode), to = {0};
    struct version last = record_get(sync->record, file->path);
    struct stat status = {0};
    if (read_host(sync->top, file->path, &status, &ours, &to, err) < 0)
        return give_up_on(verdict, err);

    *verdict = judge(&from, &to, &last, false);
    if (verdict->fate != FATE_COPIED)
        return 0;
    const char *slash = strrchr(file->path, '/');
    if (!file->named && !to.exists && version_same_content(&from, &last)) {
        verdict->fate = FATE_KEPT; /* the user has deleted it */
    } else if (!file->named && strcasecmp(slash ? slash + 1 : file->path, IGNORE_FILE) == 0) {
        /* Or the sandbox could lift the rule that keeps a secret from it, and nobody would see. */
        *verdict = (struct verdict){.fate = FATE_LEFT_OUT, .why = "copied only if it is named"};
    } else if (write_host(sync->top, file, &content, &status, verdict->takes_execute, err) < 0) {
        if (err->kind != ERROR_CONFLICT)
            return give_up_on(verdict, err);
        verdict->fate = FATE_CONFLICT;
    }
    return 0;
}

static void report_progress(const struct job *job, size_t done, size_t total)
{
    struct span token = message_meta(&job->message, "progressToken");
    enum scan_type type = json_scan_type(token);
    if (type != SCAN_STRING && type != SCAN_INTEGER)
        return;
    cleanup_buf struct buf line = {0};
    buf_printf(&line,
               "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/progress\",\"params\":"
               "{\"progressToken\":%.*s,\"progress\":%zu,\"total\":%zu}}",
               (int)token.length, token.data, done, total);
    if (!line.failed)
        lines_write(job->output, span_of(&line));
}

int sync_transfer(struct sync *sync, struct error *err)
{
    size_t count = BUF_COUNT(&sync->files, struct sync_file);
    int64_t report_ms = 0;
    for (size_t i = 0; i < count; i++) {
        const struct sync_file *file = &BUF_ITEMS(&sync->files, struct sync_file)[i];
        if (sync_check(sync, err) < 0)
            return -1;
        if (clock_now_ms() >= report_ms) {
            report_progress(sync->job, i, count);
            report_ms = clock_now_ms() + PROGRESS_EVERY_MS;
        }

        struct verdict verdict = {0};
        if ((sync->outward ? copy_out : copy_in)(sync, file, &verdict, err) < 0) {
            summary_add(&sync->summary, FATE_FAILED, file->path, NULL);
            return -1;
        }
        summary_add(&sync->summary, verdict.fate, file->path, verdict.why);
        if (verdict.fate == FATE_COPIED || verdict.fate == FATE_UNCHANGED)
            record_set(sync->record, file->path, &verdict.next);
    }
    return 0;
}
