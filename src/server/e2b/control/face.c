/* The control plane's routes, and who may call them. */
#include <string.h>

#include "base/util.h"
#include "server/e2b/control/control.h"

/* The first part of a path, behind any version. */
static const struct {
    const char *name;
    const char *refusal; /* for its routes that we do not serve */
} families[] = {
    {"sandboxes", "this route of E2B's is not served"},
    {"snapshots", "this route of E2B's is not served"},
    {"templates", "Berth does not serve template builds; install what you need in a sandbox, and "
                  "start others from a snapshot of it"},
    {"volumes",
     "Berth does not serve volumes; pause the sandbox, or snapshot it, to keep its files"},
    {"volumecontent", "Berth does not serve volumes"},
    {"secrets", "Berth does not serve secrets; pass values in envs"},
};

static const char *refusal_for(const char *path)
{
    if (starts_with(path, "/v2/") || starts_with(path, "/v3/"))
        path += 3;
    size_t length = *path == '/' ? strcspn(++path, "/") : 0;
    for (size_t i = 0; i < ARRAY_SIZE(families); i++)
        if (strlen(families[i].name) == length && strncmp(path, families[i].name, length) == 0)
            return families[i].refusal;
    return NULL;
}

static bool claims(void *context, const struct http_call *call)
{
    (void)context;
    return refusal_for(http_path(call)) != NULL;
}

/* Not 404, which the SDKs would turn into an empty result or "gone". */
static int refuse_unserved(void *context, struct http_call *call, struct error *err)
{
    (void)context;
    error_format(err, ERROR_INVALID, "%s", refusal_for(http_path(call)));
    e2b_refuse(call, 501, err);
    return 0;
}

static int authorize(void *context, const struct http_call *call, enum http_access access,
                     json_t **identity, struct error *err)
{
    const struct e2b *e2b = context;
    const char *key = http_header(call, "X-API-Key");
    if (!key && !(key = http_bearer(call)))
        return error_set(err, ERROR_UNAUTHORIZED,
                         "send the header \"X-API-Key: KEY\" (E2B_API_KEY)");
    if (api_authorize_key(e2b->api, call, key, access, identity, err) < 0)
        return -1;
    return sandboxes_need_native(e2b->api->sandboxes, "E2B's API to others", err);
}

const char *control_owner(const struct http_call *call)
{
    return json_get_text(http_identity(call), "owner");
}

static void name_subject(void *context, const struct http_call *call, struct buf *subject)
{
    (void)context;
    const char *id = http_param(call, "id");
    if (strlen(id) == SANDBOX_ID_SIZE - 1 && !id[strspn(id, "0123456789abcdef")])
        buf_puts(subject, rental_subject(id).text);
}

#define SANDBOX "/sandboxes/{id}"

static const struct http_route routes[] = {
    {"POST", "/sandboxes", HTTP_RUN, control_create, HTTP_PLAIN},
    {"POST", "/v2/sandboxes", HTTP_RUN, control_create, HTTP_PLAIN},
    {"GET", "/sandboxes", HTTP_RUN, control_list_running, HTTP_PLAIN},
    {"GET", "/v2/sandboxes", HTTP_RUN, control_list, HTTP_PLAIN},
    {"GET", SANDBOX, HTTP_RUN, control_describe, HTTP_PLAIN},
    {"DELETE", SANDBOX, HTTP_RUN, control_kill, HTTP_PLAIN},
    {"POST", SANDBOX "/connect", HTTP_RUN, control_connect, HTTP_PLAIN},
    {"POST", "/v2" SANDBOX "/connect", HTTP_RUN, control_connect, HTTP_PLAIN},
    {"POST", SANDBOX "/timeout", HTTP_RUN, control_set_timeout, HTTP_PLAIN},
    {"POST", SANDBOX "/pause", HTTP_RUN, control_pause, HTTP_PLAIN},
    {"PUT", SANDBOX "/network", HTTP_RUN, control_set_network, HTTP_PLAIN},
    {"GET", SANDBOX "/metrics", HTTP_RUN, control_metrics, HTTP_PLAIN},
    {"POST", SANDBOX "/fork", HTTP_RUN, control_fork, HTTP_PLAIN},
    {"POST", SANDBOX "/snapshots", HTTP_RUN, control_snapshot, HTTP_PLAIN},
    {"GET", "/snapshots", HTTP_RUN, control_list_snapshots, HTTP_PLAIN},
    {"DELETE", "/templates/tags", HTTP_PUBLIC, refuse_unserved, HTTP_PLAIN},
    {"DELETE", "/templates/{name}", HTTP_RUN, control_delete_snapshot, HTTP_PLAIN},
    {"*", "/{*}", HTTP_PUBLIC, refuse_unserved, HTTP_PLAIN},
    {0},
};

const struct http_face e2b_control_face = {.claims = claims,
                                           .routes = routes,
                                           .authorize = authorize,
                                           .refuse = e2b_refuse,
                                           .subject = name_subject};
