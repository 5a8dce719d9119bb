/* A commit as a layer. */
#include "sandbox/export.h"

#include <archive.h>
#include <archive_entry.h>
#include <string.h>

#include "base/util.h"
#include "sandbox/reader.h"
#include "wire/whiteout.h"

enum fate {
    LEFT,
    TAKEN,
    SHARED,  /* taken, and readable by all: a zygote, which may preload it, is another user */
    PASSAGE, /* a folder that only leads to what is taken */
};

/* The last rule that covers a path decides. docs/templates.md lists them too. */
static const struct {
    const char *path;
    enum fate fate;
} rules[] = {
    {"bin", TAKEN},
    {"sbin", TAKEN},
    {"lib", TAKEN},
    {"lib64", TAKEN},
    {"usr", TAKEN},
    {"etc", TAKEN},
    {"opt", TAKEN},
    {"opt/berth", LEFT},
    {"var", TAKEN},
    {"var/cache/apt", LEFT},
    {"var/lib/apt/lists", LEFT},
    {"var/lib/berth", LEFT},
    {"var/log", LEFT},
    {"var/tmp", LEFT},
    {"home", PASSAGE},
    {"home/user", PASSAGE},
    {"home/user/.local", PASSAGE},
    {"home/user/.local/bin", SHARED},
    {"home/user/.local/include", SHARED},
    {"home/user/.local/lib", SHARED},
    {"home/user/node_modules", SHARED},
};

struct exporter {
    struct reader reader;
    struct reader originals; /* for the files that hard links name */
    struct archive *tar;
    struct archive_entry *header;
    const struct file_sink *sink;
    const char *prefix; /* of the template's Python, with no slash in front; or "" */
    int64_t room;
    bool is_over; /* nothing more may reach the sink */
    struct error failure;
};

static enum fate fate_in_prefix(const char *prefix, const char *path)
{
    if (path_covers(path, prefix))
        return PASSAGE;
    if (!path_covers(prefix, path))
        return LEFT;
    const char *rest = path + strlen(prefix);
    return path_covers("/bin", rest) || path_covers("/lib", rest) ? SHARED : LEFT;
}

static enum fate fate_of(const struct exporter *job, const char *path)
{
    enum fate fate = LEFT;
    for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
        if (rules[i].fate == PASSAGE ? strcmp(rules[i].path, path) == 0
                                     : path_covers(rules[i].path, path))
            fate = rules[i].fate;
    if (fate == LEFT)
        fate = fate_in_prefix(job->prefix, path);
    /* An archive has no way to hold a file of such a name. */
    return strstr(path, "/" WHITEOUT_PREFIX) ? LEFT : fate;
}

static la_ssize_t pass_on(struct archive *tar, void *context, const void *data, size_t size)
{
    (void)tar;
    struct exporter *job = context;
    job->is_over =
        job->is_over || job->sink->write(job->sink->context, data, size, &job->failure) < 0;
    return job->is_over ? -1 : (la_ssize_t)size;
}

static int failure(const struct exporter *job, struct error *err)
{
    if (!job->is_over)
        return error_set(err, ERROR_INTERNAL, "could not write the archive");
    *err = job->failure;
    return -1;
}

static int put_header(struct exporter *job, const char *path, mode_t mode,
                      const struct manifest_entry *entry, struct error *err)
{
    struct archive_entry *header = archive_entry_clear(job->header);
    archive_entry_copy_pathname(header, path);
    archive_entry_set_mode(header, mode);
    archive_entry_set_uid(header, entry->uid);
    archive_entry_set_gid(header, entry->gid);
    archive_entry_set_mtime(header, MIN(MAX(entry->modified.tv_sec, 0), UINT32_MAX), 0);
    archive_entry_set_size(header, entry->type == ENTRY_FILE ? (int64_t)entry->size : 0);
    if (entry->type == ENTRY_SYMLINK)
        archive_entry_copy_symlink(header, entry->target);
    if (entry->type == ENTRY_HARD_LINK)
        archive_entry_copy_hardlink(header, entry->target);
    return archive_write_header(job->tar, header) < ARCHIVE_WARN ? failure(job, err) : 0;
}

static int begin_file(void *context, int64_t size, int mode, struct error *err)
{
    (void)mode;
    struct exporter *job = context;
    if ((job->room -= size) < 0)
        return error_set(err, ERROR_TOO_LARGE,
                         "its files are larger than SANDBOX_TEMPLATE_MAX_BYTES");
    return 0;
}

static int write_file(void *context, const char *data, size_t size, struct error *err)
{
    struct exporter *job = context;
    return archive_write_data(job->tar, data, size) < 0 ? failure(job, err) : 0;
}

static int put_whiteout(struct exporter *job, const struct manifest_entry *entry, struct error *err)
{
    const char *name = basename(entry->path);
    cleanup_buf struct buf path = {0};
    if (entry->type == ENTRY_DELETED)
        buf_printf(&path, "%.*s" WHITEOUT_PREFIX "%s", (int)(name - entry->path), entry->path,
                   name);
    else
        buf_printf(&path, "%s/" WHITEOUT_OPAQUE, entry->path);
    return buf_check(&path, err) < 0 ? -1 : put_header(job, path.data, S_IFREG, entry, err);
}

static int put_entry(struct exporter *job, struct manifest_entry entry, struct error *err)
{
    static const mode_t types[] = {[ENTRY_FOLDER] = S_IFDIR,
                                   [ENTRY_FILE] = S_IFREG,
                                   [ENTRY_SYMLINK] = S_IFLNK,
                                   [ENTRY_HARD_LINK] = S_IFREG,
                                   [ENTRY_FIFO] = S_IFIFO};
    const char *path = entry.path;
    enum fate fate = fate_of(job, path);
    if (fate == LEFT || (fate == PASSAGE && entry.type != ENTRY_FOLDER))
        return 0;
    if (entry.type == ENTRY_DELETED)
        return put_whiteout(job, &entry, err);
    /* uv and pnpm install by linking to their caches, which are left behind. */
    if (entry.type == ENTRY_HARD_LINK && fate_of(job, entry.target) == LEFT) {
        if (reader_find(&job->originals, entry.target, &entry, err) < 0)
            return -1;
        if (entry.type != ENTRY_FILE && entry.type != ENTRY_SYMLINK)
            return 0;
    }
    mode_t mode = types[entry.type] | entry.mode;
    if (fate != TAKEN)
        mode |= mode & S_IXUSR ? 0555 : 0444;
    if (put_header(job, path, mode, &entry, err) < 0)
        return -1;
    if (entry.type == ENTRY_FILE)
        return reader_send(&job->reader, &entry,
                           &(struct file_sink){begin_file, write_file, NULL, job}, err);
    bool replaces = entry.type == ENTRY_FOLDER && entry.opaque && fate != PASSAGE;
    return replaces ? put_whiteout(job, &entry, err) : 0;
}

static void export_free(struct exporter *job)
{
    job->is_over = true;
    archive_write_free(job->tar);
    archive_entry_free(job->header);
    reader_free(&job->reader);
    reader_free(&job->originals);
}

int sandbox_export(struct sandboxes *all, const char *id, const char *prefix,
                   const struct file_sink *sink, struct error *err)
{
    __attribute__((cleanup(export_free))) struct exporter job = {
        .tar = archive_write_new(),
        .header = archive_entry_new(),
        .sink = sink,
        .prefix = prefix + strspn(prefix, "/"),
        .room = all->settings->template_max_bytes};
    if (!job.tar || !job.header)
        return error_no_memory(err);
    if (reader_open(&job.reader, all, id, err) < 0 || reader_open(&job.originals, all, id, err) < 0)
        return -1;
    if (job.reader.record.generation != job.originals.record.generation)
        return error_set(err, ERROR_BUSY, "the session has just changed; try again");
    if (sink->begin(sink->context, -1, 0600, err) < 0)
        return -1;
    /* This format takes names as bytes, in any locale. */
    if (archive_write_set_format_gnutar(job.tar) != ARCHIVE_OK ||
        archive_write_open(job.tar, &job, NULL, pass_on, NULL) != ARCHIVE_OK)
        return failure(&job, err);

    struct manifest_entry entry;
    int more;
    while ((more = reader_next(&job.reader, &entry, err)) > 0)
        if (put_entry(&job, entry, err) < 0)
            return -1;
    if (more < 0)
        return -1;
    return archive_write_close(job.tar) == ARCHIVE_OK ? 0 : failure(&job, err);
}
