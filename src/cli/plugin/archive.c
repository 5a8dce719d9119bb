/* Reading a zip or tar archive, within bounds that also count what is skipped. */
#include <archive.h>
#include <archive_entry.h>
#include <locale.h>
#include <string.h>

#include "cli/plugin/gather.h"

#define MAX_ENTRIES 50000
#define MAX_EXPANDED_BYTES (256 * MIB)
#define BLOCK_BYTES (64 * KIB)

static int failure(struct archive *archive, struct error *err)
{
    const char *why = archive_error_string(archive);
    return error_set(err, ERROR_INVALID, "%s", why ? why : "the archive is damaged");
}

static const char *without_dot(const char *path)
{
    while (strncmp(path, "./", 2) == 0)
        path += 2;
    return path;
}

/* The size in an entry's header is only a claim. */
static int read_file(struct archive *archive, const char *path, bool executable,
                     struct package *package, struct error *err)
{
    cleanup_buf struct buf data = {0};
    for (la_ssize_t got = 1; got > 0;) {
        char *room = buf_reserve(&data, BLOCK_BYTES);
        if (!room)
            return error_no_memory(err);
        if ((got = archive_read_data(archive, room, BLOCK_BYTES)) < 0) {
            failure(archive, err);
            return error_wrap(err, "%s", path);
        }
        buf_grow(&data, (size_t)got);
        if (package_check_room(package, path, data.length, err) < 0)
            return -1;
    }
    return package_add(package, path, data.data, data.length, executable, err);
}

/* Its target is named from the top of the archive. */
static int add_hard_link(struct gathering *found, const char *path, const char *target,
                         struct error *err)
{
    const json_t *data = package_data(&found->package, without_dot(target));
    const json_t *file = json_object_get(found->package.files, without_dot(target));
    if (!data)
        return error_set(err, ERROR_INVALID, "%s: the link to %.200s leads out of the package",
                         path, target);
    return package_add(&found->package, path, json_string_value(data), json_string_length(data),
                       json_is_true(json_object_get(file, "executable")), err);
}

static int read_entry(struct archive *archive, struct archive_entry *entry, struct gathering *found,
                      struct error *err)
{
    const char *path = archive_entry_pathname(entry);
    if (!path)
        return error_set(err, ERROR_INVALID, "the name of one of its files is not UTF-8");
    path = without_dot(path);
    mode_t type = archive_entry_filetype(entry);
    if (type == AE_IFDIR || package_skips(path))
        return 0;
    if (package_check_path(path, err) < 0)
        return -1;
    if (archive_entry_is_encrypted(entry))
        return error_set(err, ERROR_INVALID, "%s: it is encrypted; unpack the archive first", path);
    if (archive_entry_hardlink(entry))
        return add_hard_link(found, path, archive_entry_hardlink(entry), err);
    if (type == AE_IFLNK && archive_entry_symlink(entry))
        return gather_link(found, path, archive_entry_symlink(entry), err);
    if (type != AE_IFREG)
        return error_set(err, ERROR_INVALID, "%s: it is no file, folder or link", path);
    return read_file(archive, path, archive_entry_perm(entry) & S_IXUSR, &found->package, err);
}

static int read_entries(struct archive *archive, int fd, struct gathering *found, struct error *err)
{
    archive_read_support_filter_gzip(archive);
    archive_read_support_format_tar(archive);
    archive_read_support_format_zip(archive);
    if (archive_read_open_fd(archive, fd, BLOCK_BYTES) != ARCHIVE_OK) {
        failure(archive, err);
        return error_wrap(err, "it is neither a folder nor a zip, tar or tar.gz archive");
    }
    size_t expanded = 0;
    for (int count = 0; count <= MAX_ENTRIES; count++) {
        struct archive_entry *entry;
        int status = archive_read_next_header(archive, &entry);
        if (status == ARCHIVE_EOF)
            return 0;
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return failure(archive, err);
        expanded += MIN((size_t)archive_entry_size(entry), MAX_EXPANDED_BYTES + 1);
        if (MAX(expanded, (size_t)archive_filter_bytes(archive, 0)) > MAX_EXPANDED_BYTES)
            return error_set(err, ERROR_TOO_LARGE, "the archive expands to more than %zu MiB",
                             MAX_EXPANDED_BYTES / MIB);
        if (read_entry(archive, entry, found, err) < 0)
            return -1;
    }
    return error_set(err, ERROR_TOO_LARGE, "the archive has more than %d entries", MAX_ENTRIES);
}

int gather_archive(int fd, struct gathering *found, struct error *err)
{
    /* libarchive gives names in the locale's encoding, and none that it cannot express in it. */
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t before = uselocale(utf8);
    struct archive *archive = archive_read_new();
    int result = archive ? read_entries(archive, fd, found, err) : error_no_memory(err);
    archive_read_free(archive);
    uselocale(before);
    if (utf8)
        freelocale(utf8);
    return result;
}
