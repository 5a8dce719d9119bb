/* Changing the calling thread's credentials. */
#include "base/creds.h"

#include <errno.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/io.h"

int creds_become(uid_t id, struct error *err)
{
    if (syscall(SYS_setgroups, 0, NULL) < 0 || syscall(SYS_setresgid, id, id, id) < 0 ||
        syscall(SYS_setresuid, id, id, id) < 0)
        return error_errno(err, "switch to user id %u", id);
    return 0;
}

int creds_set_caps(uint64_t effective, uint64_t permitted, uint64_t inheritable, struct error *err)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct data[2];
    for (int i = 0; i < 2; i++)
        data[i] = (struct __user_cap_data_struct){(uint32_t)(effective >> 32 * i),
                                                  (uint32_t)(permitted >> 32 * i),
                                                  (uint32_t)(inheritable >> 32 * i)};
    return syscall(SYS_capset, &header, data) < 0 ? error_errno(err, "set capabilities") : 0;
}

int creds_get_permitted(uint64_t *permitted, struct error *err)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct data[2] = {{0}};
    if (syscall(SYS_capget, &header, data) < 0)
        return error_errno(err, "read capabilities");
    *permitted = data[0].permitted | (uint64_t)data[1].permitted << 32;
    return 0;
}

int creds_bound_caps(uint64_t keep, struct error *err)
{
    /* Up to the kernel's last capability, not our headers': it answers EINVAL past that. */
    for (unsigned long cap = 0; cap < 64; cap++)
        if (!(keep & CAP_BIT(cap)) && prctl(PR_CAPBSET_DROP, cap, 0, 0, 0) < 0)
            return errno == EINVAL ? 0 : error_errno(err, "drop capability %lu", cap);
    return 0;
}

int creds_map_ids(int proc, const struct id_map *map, struct error *err)
{
    char users[48];
    char groups[48];
    snprintf(users, sizeof users, "%u %u %u", map->inside, map->user, map->count);
    snprintf(groups, sizeof groups, "%u %u %u", map->inside, map->group, map->count);
    if ((map->deny_groups && io_write_control(proc, "setgroups", "deny", err) < 0) ||
        io_write_control(proc, "uid_map", users, err) < 0)
        return -1;
    return io_write_control(proc, "gid_map", groups, err);
}
