/* Keeping web pages out. A page can reach a loopback port from its own origin, or under its own
 * name once that has been made to resolve there. */
#include <arpa/inet.h>
#include <string.h>

#include "base/list.h"
#include "base/settings.h"
#include "base/util.h"
#include "server/mcp/mcp.h"

#define PREFLIGHT_MAX_AGE "600"

static bool is_listed(const char *list, const char *text, size_t length)
{
    size_t size;
    for (const char *item; (item = list_next(&list, &size));)
        /* An origin copied from the address bar ends in a slash. */
        if (size - (item[size - 1] == '/') == length && strncasecmp(item, text, length) == 0)
            return true;
    return false;
}

/* Of a Host header without its port. */
static size_t name_length(const char *host)
{
    const char *colon = strrchr(host, ':');
    return colon && !colon[1 + strspn(colon + 1, "0123456789")] ? (size_t)(colon - host)
                                                                : strlen(host);
}

static bool is_address(const char *name, size_t length)
{
    bool bracketed = length > 2 && name[0] == '[' && name[length - 1] == ']';
    cleanup_buf struct buf text = {0};
    struct in6_addr address;
    buf_append(&text, name + bracketed, bracketed ? length - 2 : length);
    return inet_pton(bracketed ? AF_INET6 : AF_INET, buf_text(&text), &address) == 1;
}

static bool host_is_allowed(const struct settings *settings, const char *host)
{
    size_t length = name_length(host);
    return is_address(host, length) || is_listed("localhost", host, length) ||
           is_listed(settings->mcp_allowed_hosts, host, length) ||
           is_listed(settings->mcp_allowed_hosts, host, strlen(host));
}

/* Either scheme will do, since a proxy may have ended TLS. */
static bool is_own_origin(const char *origin, const char *host)
{
    return (strncasecmp(origin, "http://", 7) == 0 && strcasecmp(origin + 7, host) == 0) ||
           (strncasecmp(origin, "https://", 8) == 0 && strcasecmp(origin + 8, host) == 0);
}

int mcp_check_caller(const struct settings *settings, const struct http_call *call,
                     struct error *err)
{
    const char *host = http_header(call, "Host");
    const char *origin = http_header(call, "Origin");
    if (!host)
        return error_set(err, ERROR_INVALID, "the request has no Host header");
    if (!host_is_allowed(settings, host))
        return error_set(err, ERROR_FORBIDDEN,
                         "the host name \"%.*s\" is not in SANDBOX_MCP_ALLOWED_HOSTS",
                         (int)MIN(name_length(host), 253), host);
    if (origin && !is_own_origin(origin, host) &&
        !is_listed(settings->mcp_allowed_origins, origin, strlen(origin)))
        return error_set(err, ERROR_FORBIDDEN,
                         "the origin \"%.300s\" is not in SANDBOX_MCP_ALLOWED_ORIGINS", origin);
    return 0;
}

void mcp_add_cors(void *context, struct http_call *call)
{
    const struct api *api = context;
    const char *origin = http_header(call, "Origin");
    if (!origin || !is_listed(api->settings->mcp_allowed_origins, origin, strlen(origin)))
        return;
    http_reply_header(call, "Access-Control-Allow-Origin", origin);
    http_reply_header(call, "Access-Control-Expose-Headers",
                      MCP_CLIENT_HEADER ", WWW-Authenticate, Retry-After");
    http_reply_header(call, "Vary", "Origin");
}

int mcp_preflight(void *context, struct http_call *call, struct error *err)
{
    const struct api *api = context;
    const char *headers = http_header(call, "Access-Control-Request-Headers");
    if (mcp_check_caller(api->settings, call, err) < 0 || http_reply_empty(call, 204, err) < 0)
        return -1;
    /* A client tries the other two, and must be let to see their 405. */
    http_reply_header(call, "Access-Control-Allow-Methods", "POST, GET, DELETE");
    http_reply_header(call, "Access-Control-Max-Age", PREFLIGHT_MAX_AGE);
    if (headers)
        http_reply_header(call, "Access-Control-Allow-Headers", headers);
    return 0;
}
