/* Building a jail's file system. */
#include "jail/rootfs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/creds.h"
#include "base/util.h"
#include "jail/mounts.h"
#include "jail/stage.h"

#define BYTES_PER_INODE 4096
#define OPTIONS_SIZE 320
#define BOOT_ID_FILE STAGE_BUILD "/boot_id"
/* Once (uid_t)-1, so no account has it and no file belongs to it. */
#define STRANGER_ID 65535

/* On the jail's tmpfs. "upper" and "upper-usr" receive all that the sandbox writes. */
static const struct {
    const char *path;
    mode_t mode;
} scratch_folders[] = {
    {"upper", 0755},     {"upper/home", 0755},     {"upper/home/user", 0755}, {"upper/tmp", 01777},
    {"upper/var", 0755}, {"upper/var/tmp", 01777}, {"upper-usr", 0755},       {"work", 0700},
    {"work-usr", 0700},  {"shm", 01777},           {"host-usr", 0755},        {"public-usr", 0755},
    {"root", 0755},
};

/* What tells of the host's kernel, hardware or other users, or acts on them. */
static const char *const masked_in_proc[] = {
    "proc/acpi",       "proc/asound",      "proc/bus",           "proc/cmdline",
    "proc/config.gz",  "proc/diskstats",   "proc/driver",        "proc/fs",
    "proc/interrupts", "proc/irq",         "proc/kallsyms",      "proc/kcore",
    "proc/key-users",  "proc/keys",        "proc/latency_stats", "proc/modules",
    "proc/partitions", "proc/sched_debug", "proc/scsi",          "proc/sysrq-trigger",
    "proc/timer_list", "proc/locks",       "proc/mdstat",        "proc/swaps",
};

static int make_scratch(const struct rootfs_spec *spec, struct error *err)
{
    char options[OPTIONS_SIZE];
    snprintf(options, sizeof options, "size=%" PRId64 ",nr_inodes=%" PRId64 ",mode=0755",
             spec->disk_bytes, spec->disk_bytes / BYTES_PER_INODE);
    if (mount_new("tmpfs", STAGE_BUILD, MS_NOSUID | MS_NODEV, options, err) < 0)
        return -1;
    if (chdir(STAGE_BUILD) < 0)
        return error_errno(err, "enter " STAGE_BUILD);

    umask(0);
    for (size_t i = 0; i < ARRAY_SIZE(scratch_folders); i++)
        if (mkdir(scratch_folders[i].path, scratch_folders[i].mode) < 0)
            return error_errno(err, "create %s", scratch_folders[i].path);
    umask(022);
    if (chown("upper/home/user", spec->home_owner, spec->home_owner) < 0)
        return error_errno(err, "give the home folder to its user");
    return 0;
}

static void set_file_ids(uid_t id)
{
    syscall(SYS_setfsgid, id);
    syscall(SYS_setfsuid, id);
}

/* Through the idmap the jail's root owns /usr, which lets sudo work but would also let it read
 * files that are root's alone on the host. An overlay reaches its layers with the rights of
 * whoever mounted it. So this one is mounted by a stranger, and the kernel itself refuses all that
 * is not world-readable, even files that appear later. */
static int mount_public_usr(int idmapped_usr, struct error *err)
{
    if (move_mount(idmapped_usr, "", AT_FDCWD, "host-usr", MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return error_errno(err, "attach the idmapped /usr");

    uint64_t all;
    if (creds_get_permitted(&all, err) < 0)
        return -1;
    set_file_ids(STRANGER_ID);
    if (syscall(SYS_setfsuid, -1) != STRANGER_ID || syscall(SYS_setfsgid, -1) != STRANGER_ID)
        return error_set(err, ERROR_INTERNAL, "could not take the id %d", STRANGER_ID);
    if (creds_set_caps(CAP_BIT(CAP_SYS_ADMIN), all, 0, err) < 0 ||
        mount_new("overlay", "public-usr", MS_RDONLY, "lowerdir=" STAGE_EMPTY ":host-usr", err) < 0)
        return -1;
    set_file_ids(0);
    return creds_set_caps(all, all, 0, err);
}

static int mount_root(const struct rootfs_spec *spec, unsigned long flags, struct error *err)
{
    const struct jail_layers *layers = &spec->layers;
    bool on_host = !layers->count || layers->over_host;
    char lower[LAYERS_OPTION_SIZE];
    char text[OPTIONS_SIZE];
    layers_list(layers, false, lower);
    snprintf(text, sizeof text, "lowerdir=%s%s%s,upperdir=upper,workdir=work,userxattr", lower,
             on_host ? spec->skeleton : "", on_host ? "/root" : "");
    if (mount_new("overlay", "root", flags, text, err) < 0)
        return -1;
    if (!layers->count)
        return 0;
    snprintf(text, sizeof text, "%s/root/opt/berth", spec->skeleton);
    return mount_bind(text, "root/opt/berth", 0, MOUNT_ATTR_RDONLY, err);
}

static int mount_usr(const struct rootfs_spec *spec, unsigned long flags, struct error *err)
{
    bool idmapped = spec->idmapped_usr >= 0;
    bool on_host = !spec->layers.count || spec->layers.over_host;
    if (on_host && !spec->usr_layered)
        return mount_bind("/usr", "root/usr", AT_RECURSIVE, 0, err);
    if (idmapped && mount_public_usr(spec->idmapped_usr, err) < 0)
        return -1;

    char lower[LAYERS_OPTION_SIZE];
    char options[OPTIONS_SIZE];
    const char *host_usr = idmapped ? "/usr:public-usr" : "/usr:/usr";
    layers_list(&spec->layers, true, lower);
    snprintf(options, sizeof options,
             "lowerdir=%s%s%s,upperdir=upper-usr,workdir=work-usr,userxattr", lower,
             on_host ? spec->skeleton : "", on_host ? host_usr : "");
    return mount_new("overlay", "root/usr", flags, options, err);
}

static int mount_layers(const struct rootfs_spec *spec, struct error *err)
{
    /* A snapshot's scan goes by access times to find files written through a mapping. */
    unsigned long flags = MS_NODEV | MS_STRICTATIME | (spec->set_uid ? 0 : MS_NOSUID);
    if (spec->layers.count && layers_attach(&spec->layers, spec->layer_mounts, err) < 0)
        return -1;
    return mount_root(spec, flags, err) < 0 ? -1 : mount_usr(spec, flags, err);
}

static int mount_dev(struct error *err)
{
    if (mount_bind("/dev", "dev", AT_RECURSIVE, MOUNT_ATTR_RDONLY, err) < 0 ||
        mount_bind(STAGE_BUILD "/shm", "dev/shm", 0, 0, err) < 0)
        return -1;
    return mount_new("devpts", "dev/pts", MS_NOSUID | MS_NOEXEC, "ptmxmode=0666,mode=0620,max=64",
                     err);
}

/* The host's would tell sandboxes that they share a machine, and programs take a new one to mean
 * that their processes are gone. Each read of "uuid" gives a fresh one, in the same form. */
static int mount_boot_id(struct error *err)
{
    char id[sizeof "01234567-0123-0123-0123-0123456789ab"];
    cleanup_close int from = open("proc/sys/kernel/random/uuid", O_RDONLY | O_CLOEXEC);
    cleanup_close int to = open(BOOT_ID_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
    if (from < 0 || to < 0 || read(from, id, sizeof id) != sizeof id ||
        write(to, id, sizeof id) != sizeof id)
        return error_errno(err, "make a boot id");
    return mount_bind(BOOT_ID_FILE, "proc/sys/kernel/random/boot_id", 0, MOUNT_ATTR_RDONLY, err);
}

static int mount_proc(struct error *err)
{
    if (mount_new("proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL, err) < 0 ||
        mount_bind("proc/sys", "proc/sys", 0, MOUNT_ATTR_RDONLY, err) < 0 || mount_boot_id(err) < 0)
        return -1;
    /* Both sources are on the jail's read-only /dev, and a bind keeps that. */
    for (size_t i = 0; i < ARRAY_SIZE(masked_in_proc); i++) {
        struct stat status;
        if (stat(masked_in_proc[i], &status) < 0) {
            if (errno != ENOENT)
                return error_errno(err, "mask /%s", masked_in_proc[i]);
            continue;
        }
        const char *source = S_ISDIR(status.st_mode) ? "dev/mqueue" : "dev/null";
        if (mount_bind(source, masked_in_proc[i], 0, 0, err) < 0)
            return -1;
    }
    return 0;
}

int rootfs_enter(const struct rootfs_spec *spec, struct error *err)
{
    if (make_scratch(spec, err) < 0 || mount_layers(spec, err) < 0)
        return -1;
    cleanup_close int layers = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (layers < 0 || chdir("root") < 0)
        return error_errno(err, "enter the new root");
    if (mount_dev(err) < 0 || mount_proc(err) < 0 || mount_pivot_here(err) < 0)
        return -1;
    return take_fd(&layers);
}
