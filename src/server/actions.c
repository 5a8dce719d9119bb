/* The names of audited actions. docs/logs.md lists them. */
#include "server/actions.h"

#include <string.h>

#include "base/util.h"

static const struct {
    const char *method;
    const char *path; /* a route's pattern, or the path itself */
    const char *name; /* NULL if it changes nothing */
} actions[] = {
    {"POST", "/v1/keys", "key.create"},
    {"DELETE", "/v1/keys/{name}", "key.revoke"},
    {"PUT", "/v1/pool/policy", "policy.edit"},
    {"POST", "/v1/plugins", "plugin.add"},
    {"DELETE", "/v1/plugins/{name}", "plugin.remove"},
    {"POST", "/v1/plugins/test", NULL},
    {"POST", "/v1/reap", "reaper.sweep"},
    {"DELETE", "/v1/sessions/{name}", "session.delete"},
    {"DELETE", "/v1/sessions/{name}/files/{path*}", "file.delete"},
    {"GET", "/v1/admin/sessions/{owner}/{name}/files/{path*}", "file.inspect"},
    {"DELETE", "/sandboxes/{id}", "sandbox.kill"},
    {"PUT", "/sandboxes/{id}/network", "sandbox.network"},
    {"DELETE", "/templates/{name}", "snapshot.delete"},
    {"DELETE", "/contexts/{id}", "context.delete"},
    {"POST", "/filesystem.Filesystem/Remove", "file.delete"},
};

const char *action_name(const struct http_call *call, const struct http_route *route)
{
    /* These go to a sandbox's own server, or are not served. */
    if (strcmp(route->method, "*") == 0 || route->access == HTTP_PUBLIC)
        return NULL;
    for (size_t i = 0; i < ARRAY_SIZE(actions); i++)
        if (strcmp(actions[i].method, route->method) == 0 &&
            (strcmp(actions[i].path, route->path) == 0 ||
             strcmp(actions[i].path, http_path(call)) == 0))
            return actions[i].name;
    if (strcmp(route->method, "DELETE") == 0)
        return "delete";
    return route->access == HTTP_ADMIN && strcmp(route->method, "GET") != 0 ? "admin" : NULL;
}
