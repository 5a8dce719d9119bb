/* The rules for headers, in both directions.
 *
 * By a host name, a port is an origin of its own, and its reply must touch no other. By the routing
 * headers it shares Berth's origin, so it gets no cookies, no cache and no page at all. */
#include "server/e2b/ports/headers.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#include "base/util.h"

#define PORT_MARK "${PORT}"

/* These lists hold patterns, and end with NULL. */
static const char *const not_for_the_server[] = {
    "Berth-Hops", "Berth-Member",   "E2b-Sandbox-*", "E2B-Traffic-Access-Token", "Expect",
    "Host",       "HTTP2-Settings", "X-API-KEY",     "X-Access-Token",           NULL};

/* They reach beyond the origin, or give orders to a proxy in front of us. */
static const char *const never_for_the_client[] = {"Alt-Svc",
                                                   "Clear-Site-Data",
                                                   "NEL",
                                                   "Report-To",
                                                   "Set-Cookie2",
                                                   "Strict-Transport-Security",
                                                   "X-Accel-Redirect",
                                                   "X-*Send*file",
                                                   "X-Reproxy-*",
                                                   NULL};

static const char *const for_shared_caches[] = {"*-Cache-Control", "Edge-Control", "Surrogate-*",
                                                "X-Accel-Expires", NULL};

static const char *const for_an_origin[] = {
    "Access-Control-*", "Cache-Control",          "Expires", "Refresh", "Service-Worker-Allowed",
    "Set-Cookie",       "X-Content-Type-Options", NULL};

static bool is_among(const char *name, const char *const patterns[])
{
    while (*patterns && fnmatch(*patterns, name, FNM_CASEFOLD) != 0)
        patterns++;
    return *patterns != NULL;
}

static bool is_named(const char *name, const char *wanted)
{
    return strcasecmp(name, wanted) == 0;
}

struct request_writer {
    const struct e2b *e2b;
    struct port_request *request;
    int64_t length;
};

/* Every key begins so, except one that the operator has chosen. */
static bool holds_our_secret(const struct request_writer *writer, const char *value)
{
    const json_t *terms = http_identity(writer->request->call);
    const char *space = strrchr(value, ' ');
    struct key_digest given = key_digest(space ? space + 1 : value);
    struct key_digest access = key_digest(json_get_text(terms, "access_token"));
    struct key_digest traffic = key_digest(json_get_text(terms, "traffic_token"));
    return strstr(value, " e2b_") || starts_with(value, "e2b_") ||
           key_digests_equal(&given, &writer->e2b->api->admin_key) ||
           key_digests_equal(&given, &access) || key_digests_equal(&given, &traffic);
}

static int pass_to_server(void *context, const char *name, const char *value, struct error *err)
{
    struct request_writer *writer = context;
    struct port_request *request = writer->request;
    if (!syntax_is_token(name) || !syntax_is_text(value))
        return error_set(err, ERROR_INVALID, "the header \"%.100s\" is malformed", name);
    if (is_named(name, "Content-Length"))
        return syntax_read_length(value, &writer->length, err);
    if (is_named(name, "Transfer-Encoding") && (request->chunked || !is_named(value, "chunked")))
        return error_set(err, ERROR_INVALID, "Transfer-Encoding can only be \"chunked\"");
    request->chunked |= is_named(name, "Transfer-Encoding");

    if (!relay_is_hop_by_hop(name) && !is_among(name, not_for_the_server) &&
        !syntax_list_has(http_header(request->call, "Connection"), name) &&
        !(is_named(name, "Cookie") && !request->target.by_host) &&
        !(is_named(name, "Authorization") && holds_our_secret(writer, value)))
        buf_printf(&request->head, "%s: %s\r\n", name, value);
    return 0;
}

static int write_host(struct port_request *request, struct error *err)
{
    const char *mask = json_get_text(http_identity(request->call), "mask_host");
    const char *host = http_header(request->call, "Host");
    if (!syntax_is_text(mask))
        return error_set(err, ERROR_INVALID, "maskRequestHost holds a control character");
    bool masked = *mask;
    buf_puts(&request->head, "Host: ");
    for (const char *mark; (mark = strstr(mask, PORT_MARK)); mask = mark + strlen(PORT_MARK))
        buf_printf(&request->head, "%.*s%d", (int)(mark - mask), mask, request->target.port);
    buf_printf(&request->head, "%s\r\n", masked ? mask : host ? host : "localhost");
    if (masked && host && !http_header(request->call, "X-Forwarded-Host"))
        buf_printf(&request->head, "X-Forwarded-Host: %s\r\n", host);
    return 0;
}

/* After a switch to HTTP/2, a client would send the sandbox its later requests to Berth, with their
 * keys. A server may always decline, so we do it for that one. */
static const char *offered_upgrade(const struct http_call *call)
{
    const char *offer = http_header(call, "Upgrade");
    if (!offer || !syntax_list_has(http_header(call, "Connection"), "upgrade") ||
        syntax_list_has(offer, "h2c") || syntax_list_has(offer, "h2"))
        return NULL;
    return offer;
}

int headers_for_server(const struct e2b *e2b, struct http_call *call, struct port_request *request,
                       struct error *err)
{
    *request = (struct port_request){
        .call = call,
        .target = e2b_target_of(call),
        .is_public = json_is_true(json_object_get(http_identity(call), "public")),
        .upgrade = offered_upgrade(call)};
    const char *method = http_method(call);
    const char *target = http_target(call);
    if (!request->target.port)
        return error_set(err, ERROR_INVALID, "a sandbox's port is a number from 1 to 65535");
    if (!syntax_is_token(method) || is_named(method, "CONNECT"))
        return error_set(err, ERROR_INVALID, "the method \"%.32s\" is not passed on", method);
    if (*target != '/' || !syntax_is_text(target) || strpbrk(target, " \t"))
        return error_set(err, ERROR_INVALID, "the path holds a blank or a control character");

    struct buf *head = &request->head;
    struct request_writer writer = {e2b, request, LENGTH_UNKNOWN};
    buf_printf(head, "%s %s HTTP/1.1\r\n", method, target);
    if (write_host(request, err) < 0 || http_each_header(call, pass_to_server, &writer, err) < 0)
        return -1;
    if (*e2b->settings->tls_cert_file && !http_header(call, "X-Forwarded-Proto"))
        buf_puts(head, "X-Forwarded-Proto: https\r\n");
    if (request->chunked && writer.length != LENGTH_UNKNOWN)
        return error_set(err, ERROR_INVALID, "send Content-Length or Transfer-Encoding, not both");
    if (request->chunked)
        buf_puts(head, "Transfer-Encoding: chunked\r\n");
    if (writer.length != LENGTH_UNKNOWN)
        buf_printf(head, "Content-Length: %" PRId64 "\r\n", writer.length);
    if (request->upgrade)
        buf_printf(head, "Connection: Upgrade\r\nUpgrade: %s\r\n\r\n", request->upgrade);
    else
        buf_puts(head, "Connection: close\r\n\r\n");
    return buf_check(head, err);
}

/* Takes the items NAME and NAME=VALUE out of a list, in place. */
static void remove_items(char *list, char separator, const char *name)
{
    char *kept = list;
    for (const char *item = list, *end; *item; item = end) {
        end = strchrnul(item + 1, separator);
        const char *start = item + (*item == separator);
        start += strspn(start, " \t");
        size_t length = strcspn(start, (const char[]){separator, '=', ' ', '\t', '\0'});
        if (length == strlen(name) && strncasecmp(start, name, length) == 0)
            continue;
        memmove(kept, item, (size_t)(end - item));
        kept += end - item;
    }
    *kept = '\0';
}

void headers_for_client(const struct port_request *request, struct reply_head *head,
                        struct client_headers *out)
{
    bool own_origin = request->target.by_host;
    /* A cache does not know that the token is a credential, and would serve those without it. */
    bool shareable = own_origin && request->is_public;
    const char *connection = syntax_find_field(head, "Connection");
    *out = (struct client_headers){0};
    for (size_t i = 0; i < head->count; i++) {
        const char *name = head->fields[i].name;
        char *value = head->fields[i].value;
        if (relay_is_hop_by_hop(name) || is_among(name, never_for_the_client) ||
            syntax_list_has(connection, name) ||
            (!shareable && is_among(name, for_shared_caches)) ||
            (!own_origin && is_among(name, for_an_origin)))
            continue;
        if (is_named(name, "Set-Cookie"))
            remove_items(strchrnul(value, ';'), ';', "Domain");
        if (is_named(name, "Cache-Control") && !shareable) {
            remove_items(value, ',', "public");
            remove_items(value, ',', "s-maxage");
            value += strspn(value, ", \t");
        }
        client_headers_add(out, name, value);
    }

    if (head->status == 101) {
        client_headers_add(out, "Upgrade", syntax_find_field(head, "Upgrade"));
    } else if (!own_origin) {
        client_headers_add(out, "Cache-Control", "no-store");
        client_headers_add(out, "Content-Security-Policy", "sandbox; default-src 'none'");
        client_headers_add(out, "X-Content-Type-Options", "nosniff");
    } else if (!shareable) {
        client_headers_add(out, "Cache-Control", "private");
    }
}
