/* Building and copying the skeleton. */
#include "jail/skeleton.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/io.h"
#include "base/util.h"
#include "base/walk.h"
#include "jail/apt.h"
#include "jail/stage.h"

#define COPY_MAX_BYTES (16 * MIB)

/* What programs in /usr need from outside it. None of these names a person or holds a secret, and
 * only what is world-readable is taken. */
static const char *const host_patterns[] = {
    "/etc/alternatives",
    "/etc/debian_version",
    "/etc/fonts",
    "/etc/groff",
    "/etc/ImageMagick-*",
    "/etc/inputrc",
    "/etc/java-*",
    "/etc/ld.so.cache",
    "/etc/ld.so.conf*",
    "/etc/locale.alias",
    "/etc/magic",
    "/etc/matplotlibrc",
    "/etc/mime.types",
    "/etc/os-release",
    "/etc/protocols",
    "/etc/python3*",
    "/etc/R",
    "/etc/services",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
    "/etc/terminfo",
    "/var/cache/fontconfig",
    "/var/lib/dpkg/diversions",
    "/var/lib/dpkg/status",
};

/* An overlay can copy a folder up only if its owner is one of the jail's ids. Those in usr/ are
 * therefore what stays writable where /usr cannot be idmapped. */
static const char *const folders[] = {
    "root/dev",      "root/etc/profile.d", "root/home",       "root/mnt",          "root/opt/berth",
    "root/proc",     "root/root",          "root/run",        "root/srv",          "root/sys",
    "root/usr",      "root/var/lib",       "root/var/log",    "usr/local/bin",     "usr/local/etc",
    "usr/local/lib", "usr/local/src",      "usr/local/share", "usr/local/include",
};

static const struct {
    const char *path, *target;
} links[] = {
    {"root/etc/localtime", "/usr/share/zoneinfo/Etc/UTC"},
    {"root/etc/mtab", "/proc/self/mounts"},
    {"root/var/run", "/run"},
};

int skeleton_write_file(int dir, const char *path, const void *data, size_t size, mode_t mode,
                        struct error *err)
{
    cleanup_close int fd = io_create_beneath(dir, path, mode, err);
    return fd < 0 ? -1 : io_write_all(fd, data, size, err);
}

struct copy {
    int to;
    uid_t owner; /* or -1 to leave it ours */
    bool public_only;
};

static int copy_link(int to, const struct walk_entry *entry, struct error *err)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(entry->dir, entry->name, target, sizeof target - 1);
    if (length < 0)
        return error_errno(err, "read the link %s", entry->path);
    target[length] = '\0';
    return symlinkat(target, to, entry->path) < 0 ? error_errno(err, "link %s", entry->path) : 0;
}

static int copy_entry(void *context, const struct walk_entry *entry, struct error *err)
{
    const struct copy *copy = context;
    mode_t mode = entry->status.st_mode;
    mode_t public = S_ISDIR(mode) ? S_IROTH | S_IXOTH : S_IROTH;
    if (copy->public_only && (mode & public) != public)
        return WALK_SKIP;

    cleanup_buf struct buf data = {0};
    int result;
    if (S_ISDIR(mode))
        result = io_make_dirs(copy->to, entry->path, mode & 0777, err);
    else if (S_ISLNK(mode))
        result = copy_link(copy->to, entry, err);
    else if (!S_ISREG(mode) || (size_t)entry->status.st_size > COPY_MAX_BYTES)
        return WALK_SKIP;
    else if ((result = io_read_file(entry->dir, entry->name, COPY_MAX_BYTES, &data, err)) == 0)
        result =
            skeleton_write_file(copy->to, entry->path, data.data, data.length, mode & 0777, err);

    if (result == 0 && copy->owner != (uid_t)-1 &&
        fchownat(copy->to, entry->path, copy->owner, copy->owner, AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(err, "change the owner of %s", entry->path);
    return result;
}

static int copy_from_host(int root, const char *path, struct error *err)
{
    struct walk_entry top = {.dir = AT_FDCWD, .name = path, .path = path + 1};
    if (stat(path, &top.status) < 0)
        return 0;
    int step = copy_entry(&(struct copy){root, (uid_t)-1, true}, &top, err);
    if (step != WALK_ON || !S_ISDIR(top.status.st_mode))
        return step < 0 ? -1 : 0;

    cleanup_close int to = io_open_beneath(root, top.path, O_PATH | O_DIRECTORY, 0, err);
    return to < 0 ? -1
                  : walk_tree(AT_FDCWD, path, copy_entry, &(struct copy){to, (uid_t)-1, true}, err);
}

static int copy_host_files(int root, struct error *err)
{
    int result = 0;
    for (size_t i = 0; result == 0 && i < ARRAY_SIZE(host_patterns); i++) {
        glob_t found = {0};
        glob(host_patterns[i], GLOB_NOSORT, NULL, &found);
        for (size_t j = 0; result == 0 && j < found.gl_pathc; j++)
            if (copy_from_host(root, found.gl_pathv[j], err) < 0)
                result = error_wrap(err, "copy %s", found.gl_pathv[j]);
        globfree(&found);
    }
    return result;
}

static int write_table(int base, const char *path, const struct embedded_file *files,
                       struct error *err)
{
    cleanup_close int dir = io_open_beneath(base, path, O_PATH | O_DIRECTORY, 0, err);
    for (; dir >= 0 && files->path; files++)
        if (skeleton_write_file(dir, files->path, files->data, files->size, 0644, err) < 0)
            return -1;
    return dir < 0 ? -1 : 0;
}

int skeleton_link_usr(int root, struct error *err)
{
    static const char *const names[] = {"/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        struct walk_entry link = {.dir = AT_FDCWD, .name = names[i], .path = names[i] + 1};
        if (lstat(link.name, &link.status) < 0)
            continue;
        if (!S_ISLNK(link.status.st_mode))
            return error_set(err, ERROR_INTERNAL,
                             "%s is not a link into /usr; install the usrmerge package", link.name);
        if (copy_link(root, &link, err) < 0)
            return -1;
    }
    return 0;
}

int skeleton_build(int base, const struct embedded_file *extras, struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
        if (io_make_dirs(base, folders[i], 0755, err) < 0)
            return -1;
    for (size_t i = 0; i < ARRAY_SIZE(links); i++)
        if (symlinkat(links[i].target, base, links[i].path) < 0)
            return error_errno(err, "link %s", links[i].path);
    /* Debian has no `python`, and people and models both type it. */
    if (access("/usr/bin/python", X_OK) < 0 &&
        symlinkat("/usr/bin/python3", base, "usr/local/bin/python") < 0)
        return error_errno(err, "link python");

    cleanup_close int root = io_open_beneath(base, "root", O_PATH | O_DIRECTORY, 0, err);
    if (root < 0 || skeleton_link_usr(root, err) < 0 || copy_host_files(root, err) < 0 ||
        apt_prepare(root, err) < 0 || write_table(base, "root", skeleton_files, err) < 0)
        return -1;
    return write_table(base, "root/opt/berth", extras, err);
}

int skeleton_for_range(uid_t first_id, struct error *err)
{
    char path[sizeof STAGE_SKELETON + 16];
    snprintf(path, sizeof path, STAGE_SKELETON "/%u", first_id);
    if (access(path, F_OK) == 0)
        return 0;

    /* Under another name first, so that a copy that fails half-way is never used. */
    char draft[] = STAGE_SKELETON "/draft-XXXXXX";
    cleanup_close int to = mkdtemp(draft) ? open(draft, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (to < 0)
        return error_errno(err, "copy the skeleton");
    if (walk_tree(AT_FDCWD, STAGE_BASE, copy_entry, &(struct copy){to, first_id, false}, err) < 0)
        return error_wrap(err, "copy the skeleton");
    if (fchown(to, first_id, first_id) < 0 || rename(draft, path) < 0)
        return error_errno(err, "copy the skeleton");
    return 0;
}
