/* A guest's standard error is /dev/null, where no test would hear a sanitizer's report. In a
 * sanitized build it gets the controller's. */
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "jail/jail.h"

__typeof__(jail_start) __real_jail_start, __wrap_jail_start;

int __wrap_jail_start(struct jail_host *host, const char *name, const struct jail_program *program,
                      struct cgroup_access *cgroup, struct jail **out, struct error *err)
{
    if (!program)
        return __real_jail_start(host, name, NULL, cgroup, out, err);
    int fds[IO_ARRANGE_MAX];
    memcpy(fds, program->fds, (size_t)program->fd_count * sizeof fds[0]);
    fds[STDERR_FILENO] = STDERR_FILENO;
    struct jail_program heard = *program;
    heard.fds = fds;
    return __real_jail_start(host, name, &heard, cgroup, out, err);
}
