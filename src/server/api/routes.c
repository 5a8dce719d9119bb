/* The table of routes, and who may call them. */
#include "base/embed.h"
#include "server/api/api.h"

extern const struct embedded_file openapi_file[];

static int health(void *context, struct http_call *call, struct error *err)
{
    (void)context;
    cleanup_json json_t *body = json_pack("{s:s, s:s}", "status", "ok", "version", BERTH_VERSION);
    return http_reply_json(call, 200, body, err);
}

static int openapi(void *context, struct http_call *call, struct error *err)
{
    (void)context;
    cleanup_buf struct buf body = {0};
    buf_append(&body, openapi_file->data, openapi_file->size);
    return http_reply(call, 200, "application/json", &body, err);
}

static const struct http_route routes[] = {
    {"GET", "/healthz", HTTP_PUBLIC, health, false},
    {"GET", "/readyz", HTTP_PUBLIC, api_ready, false},
    {"GET", "/openapi.json", HTTP_PUBLIC, openapi, false},
    {"GET", "/metrics", HTTP_KEY, api_metrics, false},
    {"POST", "/v1/run", HTTP_KEY, api_run, true},
    {"GET", "/v1/pool", HTTP_KEY, api_pool_status, false},
    {"GET", "/v1/pool/policy", HTTP_KEY, api_get_policy, false},
    {"PUT", "/v1/pool/policy", HTTP_ADMIN, api_put_policy, false},
    {0},
};

static int authorize(void *context, const char *key, enum http_access access, struct error *err)
{
    (void)access; /* Both keys are admin keys. */
    const struct api *api = context;
    if (!key)
        return error_set(err, ERROR_UNAUTHORIZED, "send the header \"Authorization: Bearer KEY\"");
    struct key_digest given = key_digest(key);
    if (key_digests_equal(&given, &api->admin_key) || key_digests_equal(&given, &api->local_key))
        return 0;
    return error_set(err, ERROR_UNAUTHORIZED,
                     "unknown key; use the service's SANDBOX_API_KEY, or the file `key` in its "
                     "state folder");
}

struct http_config api_http_config(struct api *api)
{
    return (struct http_config){.routes = routes,
                                .context = api,
                                .authorize = authorize,
                                .body_max_bytes = (size_t)api->settings->request_max_bytes,
                                .max_connections = (unsigned)api->settings->max_connections};
}
