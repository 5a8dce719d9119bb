/* Building the stage. */
#include "jail/stage.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/util.h"
#include "jail/mask.h"
#include "jail/mounts.h"
#include "jail/skeleton.h"

/* Any folder that every host has will do: the mount is ours alone, and soon becomes our root. */
#define BORROWED "/tmp"

static const char *const devices[] = {"/dev/null",   "/dev/zero",    "/dev/full",
                                      "/dev/random", "/dev/urandom", "/dev/tty"};

static const struct {
    const char *path, *target;
} device_links[] = {
    {"dev/fd", "/proc/self/fd"},       {"dev/stdin", "/proc/self/fd/0"},
    {"dev/stdout", "/proc/self/fd/1"}, {"dev/stderr", "/proc/self/fd/2"},
    {"dev/ptmx", "pts/ptmx"},
};

static int make_devices(struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(devices); i++) {
        if (mknod(devices[i] + 1, S_IFREG, 0) < 0)
            return error_errno(err, "create %s", devices[i]);
        if (mount_bind(devices[i], devices[i] + 1, 0, MOUNT_ATTR_RDONLY, err) < 0)
            return -1;
    }
    for (size_t i = 0; i < ARRAY_SIZE(device_links); i++)
        if (symlink(device_links[i].target, device_links[i].path) < 0)
            return error_errno(err, "link %s", device_links[i].path);
    return 0;
}

static int bind_usr(bool *layered, struct error *err)
{
    const unsigned attributes = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV;
    /* An ordinary user may not see beneath the host's mounts, and gets EINVAL for trying. */
    *layered = mount_bind("/usr", "usr", 0, attributes, err) == 0;
    if (*layered || err->errnum != EINVAL)
        return *layered ? 0 : -1;
    return mount_bind("/usr", "usr", AT_RECURSIVE, attributes | MOUNT_ATTR_NOSUID, err);
}

static int furnish(const struct stage_spec *spec, struct error *err)
{
    static const char *const folders[] = {"./usr",         "./proc",       "./dev/pts",
                                          "./dev/shm",     "./dev/mqueue", "." STAGE_BUILD,
                                          "." STAGE_EMPTY, "." STAGE_BASE};
    for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
        if (io_make_dirs(AT_FDCWD, folders[i], 0755, err) < 0)
            return -1;

    cleanup_close int base = io_open_beneath(AT_FDCWD, "." STAGE_BASE, O_PATH, 0, err);
    if (base < 0 || skeleton_build(base, spec->extras, err) < 0 ||
        skeleton_link_usr(AT_FDCWD, err) < 0 || make_devices(err) < 0)
        return -1;
    if (skeleton_write_file(AT_FDCWD, "." STAGE_PROGRAM, spec->program->data, spec->program->size,
                            0555, err) < 0)
        return -1;
    /* A guest's child can be led to execute /proc/self/exe, which shows this file to the workload.
     * Every jail shares it, and an ordinary user's workload has the uid that owns it. */
    return mount_bind("." STAGE_PROGRAM, "." STAGE_PROGRAM, 0, MOUNT_ATTR_RDONLY, err);
}

static int attach_templates(int tree, struct error *err)
{
    const char *path = "." STAGE_TEMPLATES;
    if (mkdir(path, 0755) < 0 || move_mount(tree, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return error_errno(err, "attach the folder of templates");
    return mount_restrict(path, AT_RECURSIVE,
                          MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID, err);
}

int stage_enter(const struct stage_spec *spec, bool *usr_layered, struct error *err)
{
    umask(022);
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return error_errno(err, "make the mounts private");
    cleanup_close int templates = -1;
    if (spec->has_templates &&
        (templates = open_tree(AT_FDCWD, ".", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE)) <
            0)
        return error_errno(err, "bind the folder of templates");
    if (mount_new("tmpfs", BORROWED, MS_NOSUID, "mode=0755", err) < 0)
        return -1;
    if (chdir(BORROWED) < 0)
        return error_errno(err, "enter the stage");

    /* /proc before the pivot: the kernel mounts a new one only while another is in full view. */
    if (furnish(spec, err) < 0 || bind_usr(usr_layered, err) < 0 ||
        (templates >= 0 && attach_templates(templates, err) < 0) ||
        mount_new("proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL, err) < 0 ||
        mount_pivot_here(err) < 0)
        return -1;
    return spec->privileged ? 0 : mask_private_files(*usr_layered, err);
}
