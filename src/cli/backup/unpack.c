/* Reading a backup. */
#include <archive.h>
#include <archive_entry.h>
#include <string.h>

#include "base/io.h"
#include "base/util.h"
#include "cli/backup/backup.h"
#include "server/state_dir.h"

#define BLOCK_BYTES (256 * KIB)
#define MAX_LAYER_ID 65535
#define CONFINED                                                         \
    (ARCHIVE_EXTRACT_SECURE_SYMLINKS | ARCHIVE_EXTRACT_SECURE_NODOTDOT | \
     ARCHIVE_EXTRACT_SECURE_NOABSOLUTEPATHS)

struct unpacker {
    struct archive *in, *disk;
};

static void unpacker_free(struct unpacker *unpacker)
{
    archive_read_free(unpacker->in);
    archive_write_free(unpacker->disk);
}

static int failure(struct archive *archive, struct error *err)
{
    const char *why = archive_error_string(archive);
    int cause = archive_errno(archive);
    return error_set(err, ERROR_INVALID, "%s%s", why ? why : "it is damaged",
                     cause == ENOSPC || cause == EDQUOT ? ": the disk is full" : "");
}

static bool begins(const char *path, const char *prefix)
{
    return strncmp(path, prefix, strlen(prefix)) == 0;
}

static bool fit_to_layer(struct archive_entry *entry)
{
    const char *link = archive_entry_hardlink(entry);
    mode_t type = archive_entry_filetype(entry);
    if (geteuid() != 0) {
        mode_t ours = type == AE_IFDIR ? S_IRWXU : S_IRUSR;
        archive_entry_set_perm(entry, (archive_entry_perm(entry) & 01777) | ours);
    }
    bool opaque = type == AE_IFDIR && archive_entry_xattr_count(entry);
    archive_entry_xattr_clear(entry);
    if (opaque)
        archive_entry_xattr_add_entry(entry, TEMPLATE_OPAQUE_XATTR, "y", 1);
    /* Device 0 is a whiteout. */
    return (!link || begins(link, BACKUP_LAYERS)) && type != AE_IFBLK &&
           (type != AE_IFCHR || archive_entry_rdev(entry) == 0) &&
           archive_entry_uid(entry) <= MAX_LAYER_ID && archive_entry_gid(entry) <= MAX_LAYER_ID;
}

/* Gives it the owner and mode that its place calls for. Returns whether a backup may hold it. */
static bool fit(struct archive_entry *entry, const char *path)
{
    if (begins(path, BACKUP_LAYERS))
        return strspn(path + strlen(BACKUP_LAYERS), "0123456789abcdef") && fit_to_layer(entry);
    bool is_public = begins(path, TEMPLATES_DIR "/");
    archive_entry_set_perm(entry, is_public ? 0644 : 0600);
    archive_entry_set_uid(entry, 0);
    archive_entry_set_gid(entry, 0);
    archive_entry_xattr_clear(entry);
    return archive_entry_filetype(entry) == AE_IFREG && !archive_entry_hardlink(entry) &&
           (is_public || begins(path, STATE_DATA_DIR "/") || strcmp(path, STATE_KEY_FILE) == 0);
}

static int next_entry(struct archive *in, struct archive_entry **entry, const char **path,
                      struct error *err)
{
    int code = archive_read_next_header(in, entry);
    if (code == ARCHIVE_EOF)
        return error_set(err, ERROR_INVALID, "it is cut short");
    if (code != ARCHIVE_OK || !(*path = archive_entry_pathname(*entry)))
        return failure(in, err);
    return 0;
}

static int read_first_mark(struct archive *archive, int in, struct error *err)
{
    struct archive_entry *entry;
    const char *path;
    archive_read_support_format_tar(archive);
    archive_read_support_filter_gzip(archive);
    archive_read_support_filter_zstd(archive);
    if (archive_read_open_fd(archive, in, BLOCK_BYTES) != ARCHIVE_OK ||
        next_entry(archive, &entry, &path, err) < 0 || !begins(path, BACKUP_MARK_PREFIX))
        return error_set(err, ERROR_INVALID, "it was not made by `berth backup`");
    if (strcmp(path, BACKUP_FIRST_MARK) != 0)
        return error_set(err, ERROR_INVALID,
                         "its format is %.40s, and this Berth reads " BACKUP_FIRST_MARK, path);
    return 0;
}

int backup_unpack(int in, int dir, struct error *err)
{
    __attribute__((cleanup(unpacker_free))) struct unpacker unpacker = {archive_read_new(),
                                                                        archive_write_disk_new()};
    if (!unpacker.in || !unpacker.disk)
        return error_no_memory(err);
    cleanup_close int templates = templates_open(dir, err);
    if (templates < 0 || read_first_mark(unpacker.in, in, err) < 0)
        return -1;
    if (fchdir(dir) < 0)
        return error_errno(err, "enter the state folder");
    archive_write_disk_set_options(unpacker.disk, CONFINED | ARCHIVE_EXTRACT_PERM |
                                                      ARCHIVE_EXTRACT_TIME | ARCHIVE_EXTRACT_XATTR |
                                                      (geteuid() ? 0 : ARCHIVE_EXTRACT_OWNER));
    for (;;) {
        struct archive_entry *entry;
        const char *path;
        if (next_entry(unpacker.in, &entry, &path, err) < 0)
            return -1;
        if (strcmp(path, BACKUP_LAST_MARK) == 0)
            break;
        if (!fit(entry, path))
            return error_set(err, ERROR_INVALID, "%.200s has no place in a backup", path);
        if (archive_read_extract2(unpacker.in, entry, unpacker.disk) != ARCHIVE_OK) {
            failure(unpacker.in, err);
            return error_wrap(err, "%.200s", path);
        }
    }
    return archive_write_close(unpacker.disk) == ARCHIVE_OK ? 0 : failure(unpacker.disk, err);
}
