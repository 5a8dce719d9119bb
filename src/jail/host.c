/* Turning a process into the host of all jails. */
#include <linux/securebits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <sys/xattr.h>

#include "base/creds.h"
#include "base/io.h"
#include "base/util.h"
#include "jail/jail_state.h"
#include "jail/stage.h"

#define MOUNTS_MAX_BYTES (16 * MIB)

static int become_root_of_own_namespace(struct error *err)
{
    const struct id_map map = {0, geteuid(), getegid(), 1, true};
    if (unshare(CLONE_NEWUSER) < 0)
        return error_errno(err, "make a user namespace");
    cleanup_close int proc = open("/proc/self", O_PATH | O_CLOEXEC);
    if (proc < 0)
        return error_errno(err, "open /proc/self");
    if (creds_map_ids(proc, &map, err) < 0)
        return error_wrap(err, "set up a user namespace");
    return 0;
}

int jail_host_prepare(bool privileged, struct error *err)
{
    if (!privileged && become_root_of_own_namespace(err) < 0)
        return -1;
    return unshare(CLONE_NEWPID) < 0 ? error_errno(err, "make a PID namespace") : 0;
}

static int try_a_jail(struct jail_host *host, struct error *err)
{
    __attribute__((cleanup(cgroup_access_close))) struct cgroup_access cgroup = {0};
    struct jail *jail;
    if (jail_start(host, "trial", NULL, &cgroup, &jail, err) < 0)
        return -1;
    return jail_destroy(jail, err);
}

/* Returns whether a trial has shown that sudo can work. */
static bool try_with_sudo(struct jail_host *host)
{
    struct jail_features *features = &host->features;
    struct error *why = &features->why_no_sudo;
    if (!host->config.privileged) {
        error_format(why, ERROR_INVALID, "the service was not started as root");
    } else if (prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1) {
        error_format(why, ERROR_INVALID, "the service was started with no_new_privs set");
    } else {
        features->sudo = true;
        features->sudo = try_a_jail(host, why) == 0;
    }
    return features->sudo;
}

static bool has_mounts_below_usr(void)
{
    cleanup_buf struct buf mounts = {0};
    struct error ignored;
    io_read_file(AT_FDCWD, "/proc/self/mounts", MOUNTS_MAX_BYTES, &mounts, &ignored);
    /* A line begins "SOURCE TARGET ", and spaces within either are escaped. */
    return strstr(buf_text(&mounts), " /usr/") != NULL;
}

/* Earlier kernels make an idmapped mount, and then refuse it as an overlay's layer. */
static bool is_linux_5_19_or_later(void)
{
    struct utsname host;
    return uname(&host) == 0 && strverscmp(host.release, "5.19") >= 0;
}

static int set_up(struct jail_host *host, struct error *err)
{
    const struct jail_host_config *config = &host->config;
    if (config->privileged) {
        if (id_ranges_open(config->id_base, &host->ranges, err) < 0 ||
            id_ranges_claim(host->ranges, &host->owner, err) < 0)
            return -1;
        if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP, 0, 0, 0) < 0)
            return error_errno(err, "set the secure bits");
    }
    if (filter_compile(&host->filter, err) < 0)
        return -1;
    /* A descriptor stays in the old mount namespace, but the working directory moves with us. */
    bool has_templates = config->templates >= 0;
    if (has_templates && fchdir(config->templates) < 0)
        return error_errno(err, "enter the folder of templates");
    if (unshare(CLONE_NEWNS) < 0)
        return error_errno(err, "make a mount namespace");
    host->features.usr_mounts_left_out = config->privileged && has_mounts_below_usr();
    struct stage_spec stage = {config->privileged, config->program, config->extras, has_templates};
    if (stage_enter(&stage, &host->features.usr_writable, err) < 0)
        return -1;
    if (has_templates &&
        (host->templates = open(STAGE_TEMPLATES, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_errno(err, "open the folder of templates");
    /* The stage is a tmpfs too. */
    host->features.xattrs = getxattr("/", "user.absent", NULL, 0) < 0 && errno == ENODATA;
    host->idmaps_layers = config->privileged && is_linux_5_19_or_later();
    return try_with_sudo(host) ? 0 : try_a_jail(host, err);
}

int jail_host_open(const struct jail_host_config *config, struct jail_host **out, struct error *err)
{
    struct jail_host *host = calloc(1, sizeof *host);
    if (!host)
        return error_no_memory(err);
    host->config = *config;
    host->templates = -1;
    if (set_up(host, err) < 0) {
        id_ranges_close(host->ranges);
        close_fd(&host->templates);
        free(host);
        return -1;
    }
    *out = host;
    return 0;
}

const struct jail_features *jail_host_features(const struct jail_host *host)
{
    return &host->features;
}

const struct filter *jail_host_filter(const struct jail_host *host)
{
    return &host->filter;
}

int jail_host_templates(const struct jail_host *host)
{
    return host->templates;
}
