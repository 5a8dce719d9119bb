/* The revision of what a sandbox runs on: its template, and the workers' image or the host's /usr.
 */
#include <string.h>
#include <sys/stat.h>

#include "base/hash.h"
#include "base/util.h"
#include "controller/catalog.h"
#include "sandbox/state.h"

int64_t host_revision(const struct settings *settings)
{
    static const char *const witnesses[] = {"/var/lib/dpkg/status",
                                            "/usr/lib/sysimage/rpm/rpmdb.sqlite",
                                            "/usr/bin/python3", "/usr/bin/node"};
    uint64_t hash = hash_bytes(HASH_START, settings->worker_image, strlen(settings->worker_image));
    /* The machines of several replicas differ, and none of them need be the controller's. */
    for (size_t i = 0; !*settings->controller_url && i < ARRAY_SIZE(witnesses); i++) {
        struct stat status = {0};
        stat(witnesses[i], &status);
        const int64_t facts[] = {status.st_size, status.st_mtim.tv_sec};
        hash = hash_bytes(hash, facts, sizeof facts);
    }
    return (int64_t)(hash >> 1);
}

int64_t sandbox_revision(const struct native_sandbox *sandbox)
{
    uint64_t own = lease_revision(sandbox->lease);
    return (int64_t)own ^ (catalog_revision_is_over_host(own) ? sandbox->all->host_revision : 0);
}
