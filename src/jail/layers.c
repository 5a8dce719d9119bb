/* Mounting a template's layers, and what goes above and between them. */
#include "jail/layers.h"

#include <dirent.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/util.h"
#include "jail/mounts.h"
#include "jail/skeleton.h"

#define ACCOUNTS_MAX_BYTES (32 * KIB)
#define FITTING_PATH_SIZE 128

_Static_assert(JAIL_MAX_LAYERS + 1 <= PACKET_MAX_FDS, "one packet brings the layers and /usr");

/* The guest keeps checkpoints in var/lib, and finds them again by a scan that follows no link. */
static const char *const top_folders[] = {
    "top",     "top/dev", "top/opt", "top/opt/berth", "top/proc",
    "top/sys", "top/usr", "top/var", "top/var/lib",
};

static const char *const fitting_folders[] = {"fittings", "fittings/root", "fittings/run"};

/* Where a file of the skeleton goes in an image, if not in the same place. */
static const struct {
    const char *from, *to;
} moves[] = {
    {"etc/pip.conf", "etc/xdg/pip/pip.conf"}, /* pip reads the image's own after it */
    {"etc/pam.d/other", "etc/pam.d/sudo"},
    {"etc/pam.d/other", "etc/pam.d/sudo-i"},
};

/* The first match counts, so this line goes before the image's own. It has no shadow entry. */
static const struct {
    const char *path, *line;
} accounts[] = {
    {"etc/passwd", "user:*:1000:1000:user:/home/user:/bin/bash\n"},
    {"etc/group", "user:*:1000:\n"},
};

int layers_check(const struct jail_layers *layers, bool *touch_usr, struct error *err)
{
    *touch_usr = false;
    if (layers->count > JAIL_MAX_LAYERS)
        return error_set(err, ERROR_TOO_LARGE, "a jail takes at most %d layers", JAIL_MAX_LAYERS);
    for (size_t i = 0; i < layers->count; i++) {
        /* The kernel would follow a link here, on the stage. */
        cleanup_dir DIR *listing = io_open_listing(layers->folders[i], "usr", O_NOFOLLOW);
        if (!listing)
            return error_errno(err, "open the folder usr in a layer of the template");
        for (const struct dirent *entry; !*touch_usr && (entry = readdir(listing));)
            *touch_usr = strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
    }
    return 0;
}

int layers_detach(const struct jail_layers *layers, int user_namespace, struct packet_fds *out,
                  struct error *err)
{
    struct mount_attr idmap = {.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (unsigned)user_namespace};
    bool mapped = true;
    for (size_t i = 0; i < layers->count; i++) {
        int tree =
            open_tree(layers->folders[i], "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
        if (tree < 0)
            return error_errno(err, "mount a layer of the template");
        out->fd[out->count++] = tree;
        if (user_namespace < 0 || mount_setattr(tree, "", AT_EMPTY_PATH, &idmap, sizeof idmap) == 0)
            continue;
        if (errno != EINVAL)
            return error_errno(err, "make an idmapped mount of a layer");
        mapped = false;
    }
    return mapped;
}

static int make_folders(const char *const *paths, size_t count, struct error *err)
{
    for (size_t i = 0; i < count; i++)
        if (mkdir(paths[i], 0755) < 0)
            return error_errno(err, "create %s", paths[i]);
    return 0;
}

/* Returns the new file's descriptor. */
static int create_fitting(const char *name, struct error *err)
{
    char path[FITTING_PATH_SIZE];
    snprintf(path, sizeof path, "fittings/%s", name);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0755);
    }
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    return fd < 0 ? error_errno(err, "create %s", path) : fd;
}

static int write_fitting(const char *name, const struct embedded_file *file, struct error *err)
{
    cleanup_close int fd = create_fitting(name, err);
    return fd < 0 ? -1 : io_write_all(fd, file->data, file->size, err);
}

static int place_fitting(const struct embedded_file *file, struct error *err)
{
    bool moved = false;
    for (size_t i = 0; i < ARRAY_SIZE(moves); i++) {
        if (strcmp(file->path, moves[i].from) != 0)
            continue;
        moved = true;
        if (write_fitting(moves[i].to, file, err) < 0)
            return -1;
    }
    return moved ? 0 : write_fitting(file->path, file, err);
}

/* If the image has no plain file of a sensible size there, the skeleton's stays. */
static int merge_accounts(int image, const char *path, const char *line, struct error *err)
{
    struct open_how how = {.flags = O_RDONLY | O_NONBLOCK | O_CLOEXEC,
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    cleanup_close int from = (int)syscall(SYS_openat2, image, path, &how, sizeof how);
    char text[ACCOUNTS_MAX_BYTES];
    ssize_t length = from < 0 ? -1 : pread(from, text, sizeof text, 0);
    if (length <= 0 || (size_t)length == sizeof text)
        return 0;
    cleanup_close int to = create_fitting(path, err);
    if (to < 0 || io_write_all(to, line, strlen(line), err) < 0)
        return -1;
    return io_write_all(to, text, (size_t)length, err);
}

static int make_fittings(int image, struct error *err)
{
    if (make_folders(fitting_folders, ARRAY_SIZE(fitting_folders), err) < 0)
        return -1;
    for (const struct embedded_file *file = skeleton_files; file->path; file++)
        if (place_fitting(file, err) < 0)
            return -1;
    for (size_t i = 0; i < ARRAY_SIZE(accounts); i++)
        if (merge_accounts(image, accounts[i].path, accounts[i].line, err) < 0)
            return -1;
    return 0;
}

int layers_attach(const struct jail_layers *layers, const int *mounts, struct error *err)
{
    for (size_t i = 0; i < layers->count; i++) {
        const char name[] = {'l', (char)('0' + i), '\0'};
        if (mkdir(name, 0755) < 0 ||
            move_mount(mounts[i], "", AT_FDCWD, name, MOVE_MOUNT_F_EMPTY_PATH) < 0)
            return error_errno(err, "attach a layer of the template");
    }
    if (make_folders(top_folders, ARRAY_SIZE(top_folders), err) < 0)
        return -1;
    return layers->over_host ? 0 : make_fittings(mounts[layers->count - 1], err);
}

void layers_list(const struct jail_layers *layers, bool usr, char list[LAYERS_OPTION_SIZE])
{
    char *end = stpcpy(list, layers->count && !usr ? "top:" : "");
    for (size_t i = 0; i < layers->count; i++) {
        bool is_image = !layers->over_host && i == layers->count - 1;
        end = stpcpy(end, is_image && !usr ? "fittings:l" : "l");
        *end++ = (char)('0' + i);
        end = stpcpy(stpcpy(end, usr ? "/usr" : ""), is_image ? "" : ":");
    }
}

int layers_bind_workdir(const struct jail_layers *layers, unsigned attributes, struct error *err)
{
    if (!layers->workdir || !*layers->workdir)
        return 0;
    /* Only the template's own folders may be covered: not /proc, /dev or /opt/berth. A higher layer
     * may have removed this one, or made it a link, and code then starts in the home folder. */
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
                           .resolve = RESOLVE_NO_SYMLINKS};
    cleanup_close int at = (int)syscall(SYS_openat2, AT_FDCWD, layers->workdir, &how, sizeof how);
    struct statfs system;
    if (at < 0 || fstatfs(at, &system) < 0 || system.f_type != OVERLAYFS_SUPER_MAGIC)
        return 0;
    return mount_bind("/home/user", layers->workdir, 0, attributes, err);
}
