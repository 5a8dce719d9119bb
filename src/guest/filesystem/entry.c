/* Describing files. */
#include "guest/filesystem/entry.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <time.h>

#include "base/io.h"
#include "base/util.h"
#include "guest/filesystem/metadata.h"
#include "guest/filesystem/reach.h"

#define ACCOUNTS_MAX_BYTES (64 * KIB)
#define ACCOUNT_NAME_MAX_BYTES 256
#define LAST_SECOND INT64_C(253402300799) /* of the year 9999, where clients' times end */

void accounts_free(struct accounts *accounts)
{
    buf_free(&accounts->users);
    buf_free(&accounts->groups);
}

/* Not by getpwuid, which would open whatever the workload has put there, and load its modules. */
static void read_table(const char *path, struct buf *table)
{
    struct error ignored; /* Owners are then shown as numbers. */
    struct stat status;
    cleanup_close int fd = reach_to_read(path, &status, &ignored);
    if (fd >= 0)
        io_read_all(fd, ACCOUNTS_MAX_BYTES, table, &ignored);
}

/* A line is NAME:PASSWORD:ID:... */
static json_t *name_of(const struct buf *table, unsigned id)
{
    for (const char *line = buf_text(table); *line;) {
        const char *end = strchrnul(line, '\n');
        size_t length = strcspn(line, ":\n");
        const char *colon = line + length < end ? strpbrk(line + length + 1, ":\n") : NULL;
        char *rest;
        if (colon && colon < end && strtoul(colon + 1, &rest, 10) == id && rest > colon + 1)
            return json_text(line, MIN(length, ACCOUNT_NAME_MAX_BYTES));
        line = *end ? end + 1 : end;
    }
    return json_sprintf("%u", id);
}

static const char *type_of(mode_t mode)
{
    return S_ISREG(mode)   ? "FILE_TYPE_FILE"
           : S_ISDIR(mode) ? "FILE_TYPE_DIRECTORY"
           : S_ISLNK(mode) ? "FILE_TYPE_SYMLINK"
                           : "FILE_TYPE_UNSPECIFIED";
}

static json_t *permissions_of(mode_t mode)
{
    char text[] = "?rwxrwxrwx";
    text[0] = "?pc?d?b?-?l?s???"[(mode & S_IFMT) >> 12];
    for (int i = 1; i <= 9; i++)
        if (!(mode & 01000U >> i))
            text[i] = '-';
    return json_string(text);
}

static json_t *time_of(struct timespec time)
{
    char text[64];
    struct tm parts;
    gmtime_r(&(time_t){MIN(MAX(time.tv_sec, 0), LAST_SECOND)}, &parts);
    strftime(text, sizeof text, "%FT%T", &parts);
    return json_sprintf("%s.%09ldZ", text, time.tv_nsec);
}

/* Replaces *fd by what the link leads to, and returns that path; or else the link's own text. */
static json_t *follow(const char *path, int *fd)
{
    struct error ignored;
    cleanup_buf struct buf target = {0};
    cleanup_close int reached = reach(AT_FDCWD, path, 0, &ignored);
    if (reached >= 0 && reach_locate(reached, &target)) {
        close_fd(fd);
        *fd = take_fd(&reached);
        return json_text(target.data, target.length);
    }
    char text[PATH_MAX];
    ssize_t length = readlinkat(*fd, "", text, sizeof text);
    return length < 0 ? NULL : json_text(text, (size_t)length);
}

json_t *entry_describe(struct accounts *accounts, const char *path, struct error *err)
{
    struct stat status;
    cleanup_close int fd = reach(AT_FDCWD, path, O_NOFOLLOW, err);
    if (fd < 0)
        return NULL;
    cleanup_json json_t *target =
        fstat(fd, &status) == 0 && S_ISLNK(status.st_mode) ? follow(path, &fd) : NULL;
    if (fstat(fd, &status) < 0) {
        error_format_errno(err, "examine %.300s", path);
        return NULL;
    }
    if (!accounts->read) {
        read_table("/etc/passwd", &accounts->users);
        read_table("/etc/group", &accounts->groups);
        accounts->read = true;
    }

    /* clang-format off */
    json_t *entry = json_pack("{s:o, s:o, s:s, s:o, s:i, s:o, s:o, s:o, s:o, s:O*, s:o*}",
        "name", json_ctext(path[1] ? strrchr(path, '/') + 1 : path),
        "path", json_ctext(path),
        "type", type_of(status.st_mode),
        "size", json_sprintf("%" PRId64, (int64_t)status.st_size),
        "mode", (int)status.st_mode & 0777,
        "permissions", permissions_of(status.st_mode),
        "owner", name_of(&accounts->users, status.st_uid),
        "group", name_of(&accounts->groups, status.st_gid),
        "modifiedTime", time_of(status.st_mtim),
        "symlinkTarget", target,
        "metadata", metadata_read(fd));
    /* clang-format on */
    if (!entry)
        error_format(err, ERROR_INTERNAL, "out of memory");
    return entry;
}
