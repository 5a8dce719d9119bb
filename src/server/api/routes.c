/* The table of routes, and who may call them. */
#include <string.h>

#include "base/embed.h"
#include "base/json_scan.h"
#include "base/utf8.h"
#include "base/util.h"
#include "replica/replicas.h"
#include "server/admin/admin.h"
#include "server/api/api.h"

extern const struct embedded_file openapi_file[];

static int health(void *context, struct http_call *call, struct error *err)
{
    (void)context;
    cleanup_json json_t *body = json_pack("{s:s, s:s}", "status", "ok", "version", BERTH_VERSION);
    return http_reply_json(call, 200, body, err);
}

static int ready(void *context, struct http_call *call, struct error *err)
{
    const struct api *api = context;
    return replicas_check_ready(api->replicas, err) < 0 ? -1 : api_ready(context, call, err);
}

static int openapi(void *context, struct http_call *call, struct error *err)
{
    (void)context;
    cleanup_buf struct buf body = {0};
    buf_append(&body, openapi_file->data, openapi_file->size);
    return http_reply(call, 200, "application/json", &body, err);
}

#define SESSION "/v1/sessions/{name}"

static const struct http_route routes[] = {
    {"GET", "/healthz", HTTP_PUBLIC, health, HTTP_PLAIN},
    {"GET", "/readyz", HTTP_PUBLIC, ready, HTTP_PLAIN},
    {"GET", "/openapi.json", HTTP_PUBLIC, openapi, HTTP_PLAIN},
    {"GET", "/metrics", HTTP_KEY, api_metrics, HTTP_PLAIN},
    {"GET", "/v1/templates", HTTP_KEY, api_list_templates, HTTP_PLAIN},
    {"POST", "/v1/run", HTTP_RUN, api_run, HTTP_EVENTS},
    {"GET", "/v1/pool", HTTP_KEY, api_pool_status, HTTP_PLAIN},
    {"GET", "/v1/pool/policy", HTTP_KEY, api_get_policy, HTTP_PLAIN},
    {"PUT", "/v1/pool/policy", HTTP_ADMIN, api_put_policy, HTTP_PLAIN},

    {"GET", "/v1/sessions", HTTP_RUN, api_list_sessions, HTTP_PLAIN},
    {"GET", SESSION, HTTP_RUN, api_get_session, HTTP_PLAIN},
    {"DELETE", SESSION, HTTP_RUN, api_delete_session, HTTP_PLAIN},
    {"POST", SESSION "/turns", HTTP_RUN, api_begin_turn, HTTP_PLAIN},
    {"POST", SESSION "/turns/{turn}/end", HTTP_RUN, api_end_turn, HTTP_PLAIN},
    {"POST", SESSION "/interrupt", HTTP_RUN, api_interrupt, HTTP_PLAIN},
    {"POST", SESSION "/suspend", HTTP_RUN, api_suspend, HTTP_PLAIN},
    {"POST", SESSION "/fork", HTTP_RUN, api_fork, HTTP_PLAIN},
    {"GET", SESSION "/files/{path*}", HTTP_RUN, api_get_file, HTTP_STREAMS},
    {"PUT", SESSION "/files/{path*}", HTTP_RUN, api_put_file, HTTP_STREAMS},
    {"DELETE", SESSION "/files/{path*}", HTTP_RUN, api_delete_file, HTTP_PLAIN},
    {"GET", SESSION "/layer", HTTP_RUN, api_get_layer, HTTP_STREAMS},
    {"GET", SESSION "/terminal", HTTP_RUN, api_terminal, HTTP_STREAMS},
    {"GET", SESSION "/tools", HTTP_KEY, api_list_tools, HTTP_PLAIN},
    {"POST", SESSION "/tools/{tool}", HTTP_KEY, api_call_tool, HTTP_EVENTS},
    {"GET", SESSION "/digest", HTTP_RUN, api_digest, HTTP_PLAIN},
    {"GET", SESSION "/traces", HTTP_RUN, api_traces, HTTP_PLAIN},
    {"POST", SESSION "/skills/{skill}", HTTP_KEY, api_render_skill, HTTP_PLAIN},
    {"GET", "/v1/skills", HTTP_KEY, api_list_skills, HTTP_PLAIN},
    {"GET", "/v1/plugins", HTTP_ADMIN, api_list_plugins, HTTP_PLAIN},
    {"POST", "/v1/plugins", HTTP_ADMIN, api_add_plugin, HTTP_PLAIN},
    {"DELETE", "/v1/plugins/{name}", HTTP_ADMIN, api_remove_plugin, HTTP_PLAIN},
    {"POST", "/v1/plugins/test", HTTP_ADMIN, api_test_plugin, HTTP_PLAIN},
    {"POST", "/v1/reap", HTTP_ADMIN, api_reap, HTTP_PLAIN},
    {"GET", "/v1/keys", HTTP_ADMIN, api_list_keys, HTTP_PLAIN},
    {"POST", "/v1/keys", HTTP_ADMIN, api_create_key, HTTP_PLAIN},
    {"DELETE", "/v1/keys/{name}", HTTP_ADMIN, api_revoke_key, HTTP_PLAIN},

    {"GET", "/v1/admin/overview", HTTP_ADMIN, admin_overview, HTTP_PLAIN},
    {"GET", "/v1/admin/sessions", HTTP_ADMIN, admin_list_sessions, HTTP_PLAIN},
    {"GET", "/v1/admin/sessions/{owner}/{name}", HTTP_ADMIN, admin_get_session, HTTP_PLAIN},
    {"GET", "/v1/admin/sessions/{owner}/{name}/files/{path*}", HTTP_ADMIN, admin_get_file,
     HTTP_STREAMS},
    {0},
};

/* The body is only scanned, since it may be large and the handler parses it. */
static void subject_of_run(const struct http_call *call, struct buf *subject)
{
    struct span body = span_without_bom(span_of(http_body(call)));
    struct json_walk walk = json_walk_of(json_scan_first(body));
    struct span given = {0};
    /* Of two, the last counts. */
    for (struct span key, value; json_walk_next(&walk, &key, &value);)
        given = json_scan_equals(key, "session") ? value : given;
    cleanup_buf struct buf name = {0};
    json_scan_unescape(&name, given);
    api_session_subject(call, buf_text(&name), subject);
}

static void name_subject(void *context, const struct http_call *call, struct buf *subject)
{
    (void)context;
    const char *path = http_path(call);
    if (strcmp(path, "/v1/run") == 0)
        subject_of_run(call, subject);
    else if (strcmp(path, "/v1/reap") == 0)
        buf_puts(subject, REAPER_SUBJECT);
    else if (starts_with(path, "/v1/sessions/"))
        api_session_subject(call, http_param(call, "name"), subject);
}

const struct http_face api_face = {
    .routes = routes, .authorize = api_authorize, .subject = name_subject};
