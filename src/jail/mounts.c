/* Mount calls that report errors. */
#include "jail/mounts.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

int mount_new(const char *type, const char *target, unsigned long flags, const char *options,
              struct error *err)
{
    if (mount(type, target, type, flags, options) < 0)
        return error_errno(err, "mount %s at %s", type, target);
    return 0;
}

int mount_restrict(const char *target, unsigned recursive, unsigned attributes, struct error *err)
{
    struct mount_attr change = {.attr_set = attributes};
    if (attributes && mount_setattr(AT_FDCWD, target, recursive, &change, sizeof change) < 0)
        return error_errno(err, "restrict the mount at %s", target);
    return 0;
}

int mount_bind(const char *source, const char *target, unsigned recursive, unsigned attributes,
               struct error *err)
{
    if (mount(source, target, NULL, MS_BIND | (recursive ? MS_REC : 0), NULL) < 0)
        return error_errno(err, "bind %s at %s", source, target);
    return mount_restrict(target, recursive, attributes, err);
}

int mount_pivot_here(struct error *err)
{
    if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
        return error_errno(err, "change the root");
    return 0;
}
