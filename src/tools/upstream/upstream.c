/* Who may list and call which upstream tool, and what a model is told when a server fails. */
#include "tools/upstream/upstream.h"

#include <string.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/util.h"
#include "tools/upstream/catalog.h"
#include "tools/upstream/secrets.h"
#include "tools/upstream/server.h"

#define AUTHENTICATE "authenticate"
#define SEND_ATTEMPTS 3

struct upstreams {
    struct buf configs;
    struct launcher *launcher; /* NULL if no server needs it */
    int stop_fd;
    size_t count;
    struct server servers[CONFIG_MAX_SERVERS];
};

static int open_servers(struct upstreams *upstreams, const struct settings *settings,
                        struct error *err)
{
    if (config_load(settings->mcp_config, &upstreams->configs, err) < 0)
        return error_wrap(err, "SANDBOX_MCP_CONFIG");
    const struct server_config *configs = BUF_ITEMS(&upstreams->configs, struct server_config);
    size_t count = BUF_COUNT(&upstreams->configs, struct server_config);
    if ((upstreams->stop_fd = eventfd(0, EFD_CLOEXEC)) < 0)
        return error_errno(err, "make an eventfd");
    for (size_t i = 0; i < count; i++) {
        if (!configs[i].url.length && !upstreams->launcher &&
            launcher_open(configs, count, &upstreams->launcher, err) < 0)
            return -1;
        struct server *server = &upstreams->servers[upstreams->count++];
        server->peer.config = &configs[i];
        server->peer.launcher = upstreams->launcher;
        server->peer.number = i;
        server->peer.stop_fd = upstreams->stop_fd;
        server->timeout_ms = settings->mcp_call_timeout_seconds * 1000;
        if (server_init(server, err) < 0)
            return -1;
    }
    return 0;
}

int upstreams_open(const struct settings *settings, struct upstreams **out, struct error *err)
{
    *out = NULL;
    if (!*settings->mcp_config)
        return 0;
    struct upstreams *upstreams = calloc(1, sizeof *upstreams);
    if (!upstreams)
        return error_no_memory(err);
    upstreams->stop_fd = -1;
    if (open_servers(upstreams, settings, err) < 0) {
        upstreams_close(upstreams);
        return -1;
    }
    *out = upstreams;
    return 0;
}

void upstreams_shut_down(struct upstreams *upstreams)
{
    if (upstreams && upstreams->stop_fd >= 0)
        eventfd_write(upstreams->stop_fd, 1);
}

void upstreams_close(struct upstreams *upstreams)
{
    if (!upstreams)
        return;
    upstreams_shut_down(upstreams);
    for (size_t i = 0; i < upstreams->count; i++)
        server_free(&upstreams->servers[i]);
    launcher_close(upstreams->launcher);
    config_free(&upstreams->configs);
    close_fd(&upstreams->stop_fd);
    free(upstreams);
}

static const char *name_of(const struct server *server)
{
    return server->peer.config->prefix.data;
}

static bool role_allows(const struct tool_scope *scope, const char *name)
{
    return patterns_match(json_object_get(scope->role, "tools"), name);
}

/* Whether a pattern could match a tool of this server, going by what precedes its first wildcard.
 */
static bool role_reaches(const struct tool_scope *scope, const struct server *server)
{
    const json_t *patterns = json_object_get(scope->role, "tools");
    cleanup_buf struct buf start = {0};
    buf_printf(&start, "%s" CATALOG_SEPARATOR, name_of(server));
    for (size_t i = 0; start.length && i < json_array_size(patterns); i++) {
        const char *pattern = json_c_string(json_array_get(patterns, i));
        size_t literal = pattern ? strcspn(pattern, "*?[\\") : 0;
        if (pattern && (pattern[literal] || literal > start.length) &&
            strncmp(pattern, start.data, MIN(literal, start.length)) == 0)
            return true;
    }
    return false;
}

/* Only the outer client has a user who can confirm a call. */
static bool reach_allows(const struct tool_scope *scope, const json_t *entry)
{
    return scope->reach == REACH_CLIENT || json_is_true(json_object_get(entry, "read_only"));
}

static json_t *authenticate_tool(const struct server *server)
{
    return json_pack("{s:s+, s:o, s:{s:s, s:{}}, s:{s:b}}", "name", name_of(server),
                     CATALOG_SEPARATOR AUTHENTICATE, "description",
                     json_sprintf("The tools of the MCP server %s are missing because it refuses "
                                  "Berth's credentials. Call this to check again, and to learn "
                                  "what the user must do.",
                                  name_of(server)),
                     "inputSchema", "type", "object", "properties", "annotations", "readOnlyHint",
                     true);
}

static bool is_callers_own(const struct error *err)
{
    return err->kind == ERROR_CANCELLED || err->kind == ERROR_UNAVAILABLE;
}

static int list_server(struct tool_scope *scope, struct server *server, json_t *tools,
                       struct error *err)
{
    cleanup_json json_t *catalog = NULL;
    if (server_await(server, NEED_LIST, scope, NO_DEADLINE, &catalog, err) < 0) {
        if (server_is_unauthorized(server))
            json_array_append_new(tools, authenticate_tool(server));
        return is_callers_own(err) ? -1 : 0;
    }
    const char *name;
    json_t *entry;
    json_object_foreach (catalog, name, entry)
        if (role_allows(scope, name) && reach_allows(scope, entry) &&
            json_array_append(tools, json_object_get(entry, "definition")) < 0)
            return error_no_memory(err);
    return 0;
}

int upstreams_list(struct tool_scope *scope, json_t *tools, struct error *err)
{
    struct upstreams *upstreams = scope->box->upstreams;
    size_t count = upstreams ? upstreams->count : 0;
    for (size_t i = 0; i < count; i++)
        if (role_reaches(scope, &upstreams->servers[i]))
            server_wake(&upstreams->servers[i]);
    for (size_t i = 0; i < count; i++)
        if (role_reaches(scope, &upstreams->servers[i]) &&
            list_server(scope, &upstreams->servers[i], tools, err) < 0)
            return -1;
    return 0;
}

struct call {
    struct tool_scope *scope;
    struct server *server;
    const char *name;
    const json_t *arguments;
    int64_t deadline_ms;
    bool sent; /* the server may have acted on it */
};

static int no_such_tool(const char *name, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "there is no tool %.200s", name);
}

static int answer_with(struct buf *answer, const struct buf *text, bool is_error, struct error *err)
{
    cleanup_json json_t *result =
        json_pack("{s:[{s:s, s:o}], s:b}", "content", "type", "text", "text",
                  json_text(buf_text(text), text->length), "isError", is_error);
    json_append(answer, result);
    return buf_check(answer, err);
}

/* Turns a server's failure into a result. */
static int explain(const struct call *call, struct buf *answer, struct error *err)
{
    const char *server = name_of(call->server);
    cleanup_buf struct buf text = {0};
    if (err->kind == ERROR_UNAUTHORIZED)
        buf_printf(&text,
                   "The MCP server %s refuses Berth's credentials (401). Berth cannot sign in by "
                   "itself. Tell the user: whoever runs Berth must put a valid token in that "
                   "server's \"headers\" in the file SANDBOX_MCP_CONFIG names, and restart Berth. "
                   "Do not ask for the token here. The tools return once the server accepts.",
                   server);
    else if (!call->sent)
        buf_printf(&text, "The MCP server %s is not available, so the call was not made: %s",
                   server, err->message);
    else if (err->kind == ERROR_INVALID)
        buf_printf(&text, "The MCP server %s answered with an error: %s", server, err->message);
    else if (err->kind == ERROR_TIMEOUT && clock_now_ms() >= call->deadline_ms)
        buf_printf(&text,
                   "The MCP server %s did not answer within %d s "
                   "(SANDBOX_MCP_CALL_TIMEOUT_SECONDS). The call was cancelled, but may have "
                   "taken effect.",
                   server, (int)(call->server->timeout_ms / 1000));
    else
        buf_printf(&text, "The MCP server %s failed, and the call may have taken effect: %s",
                   server, err->message);
    return answer_with(answer, &text, true, err);
}

static int attempt(struct call *call, struct buf *result, struct error *err)
{
    struct server *server = call->server;
    cleanup_json json_t *catalog = NULL;
    server_wake(server);
    int usable = server_await(server, NEED_CALL, call->scope, call->deadline_ms, &catalog, err);
    const json_t *entry = json_object_get(catalog, call->name);
    if (entry ? !reach_allows(call->scope, entry) : usable == 0)
        return no_such_tool(call->name, err);
    if (usable < 0)
        return -1;

    cleanup_json json_t *params =
        json_pack("{s:O, s:o}", "name", json_object_get(entry, "name"), "arguments",
                  call->arguments ? json_incref((json_t *)call->arguments) : json_object());
    struct request request = {
        .method = "tools/call",
        .params = params,
        .schema = json_object_get(json_object_get(entry, "definition"), "inputSchema"),
        .deadline_ms = call->deadline_ms,
        .scope = call->scope};
    if (peer_request(&server->peer, &request, result, err) == 0)
        return 0;
    call->sent = err->kind != ERROR_GONE && err->kind != ERROR_BUSY;
    /* Asking for its list finds out whether it is wedged, or wants credentials, for everybody. */
    if (err->kind == ERROR_TIMEOUT || err->kind == ERROR_UNAUTHORIZED)
        server_doubt(server);
    if (err->kind == ERROR_TIMEOUT)
        server_wake(server);
    return -1;
}

static int call_tool(struct call *call, struct buf *answer, struct error *err)
{
    for (int attempts = 1; attempt(call, answer, err) < 0; attempts++) {
        if (err->kind == ERROR_NOT_FOUND || is_callers_own(err))
            return -1;
        if (err->kind != ERROR_GONE || attempts == SEND_ATTEMPTS)
            return explain(call, answer, err);
    }
    secrets_mask_result(call->server->peer.config->secrets, answer);
    return 0;
}

static int authenticate(struct call *call, struct buf *answer, struct error *err)
{
    cleanup_json json_t *catalog = NULL;
    server_wake(call->server);
    if (server_await(call->server, NEED_CALL, call->scope, call->deadline_ms, &catalog, err) < 0)
        return is_callers_own(err) ? -1 : explain(call, answer, err);
    cleanup_buf struct buf text = {0};
    buf_printf(&text, "The MCP server %s now accepts Berth. List the tools again to see its own.",
               name_of(call->server));
    return answer_with(answer, &text, false, err);
}

static struct server *server_of(struct upstreams *upstreams, const char *name, const char **tool)
{
    const char *separator = strstr(name, CATALOG_SEPARATOR);
    for (size_t i = 0; upstreams && separator && i < upstreams->count; i++) {
        const struct buf *prefix = &upstreams->servers[i].peer.config->prefix;
        if ((size_t)(separator - name) == prefix->length &&
            memcmp(name, prefix->data, prefix->length) == 0) {
            *tool = separator + strlen(CATALOG_SEPARATOR);
            return &upstreams->servers[i];
        }
    }
    return NULL;
}

int upstreams_call(struct tool_scope *scope, const char *name, const json_t *arguments,
                   struct buf *answer, struct error *err)
{
    const char *tool;
    struct server *server = server_of(scope->box->upstreams, name, &tool);
    if (!server)
        return no_such_tool(name, err);
    struct call call = {.scope = scope,
                        .server = server,
                        .name = name,
                        .arguments = arguments,
                        .deadline_ms = clock_now_ms() + server->timeout_ms};
    if (strcmp(tool, AUTHENTICATE) == 0 && role_reaches(scope, server) &&
        server_is_unauthorized(server))
        return authenticate(&call, answer, err);
    return role_allows(scope, name) ? call_tool(&call, answer, err) : no_such_tool(name, err);
}
