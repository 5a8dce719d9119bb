/* Reading a request to the proxy, and writing heads anew. */
#include "egress/request.h"

#include <inttypes.h>
#include <string.h>

#include "http/relay.h"

#define SCHEME "http://"

static int read_target(const char *target, struct proxy_request *out, struct error *err)
{
    if (out->is_tunnel) {
        if (target_parse(target, strlen(target), 0, &out->target, err) < 0)
            return -1;
        return out->target.port ? 0 : error_set(err, ERROR_INVALID, "CONNECT needs HOST:PORT");
    }
    if (strncasecmp(target, SCHEME, strlen(SCHEME)) != 0)
        return error_set(err, ERROR_INVALID,
                         "the target must be an http:// URL; use CONNECT for any other");
    out->authority = target + strlen(SCHEME);
    size_t length = strcspn(out->authority, "/?");
    out->path = out->authority + length;
    return target_parse(out->authority, length, 80, &out->target, err);
}

/* The target decides where a request goes, and Host which of the sites there answers it. */
static int check_host(const struct proxy_request *request, struct error *err)
{
    for (size_t i = 0; !request->is_tunnel && i < request->head.count; i++) {
        const struct field *field = &request->head.fields[i];
        struct target host;
        if (strcasecmp(field->name, "Host") == 0 &&
            (target_parse(field->value, strlen(field->value), request->target.port, &host, err) <
                 0 ||
             strcmp(host.host, request->target.host) != 0 || host.port != request->target.port))
            return error_set(err, ERROR_INVALID, "its Host is not the host in its URL");
    }
    return 0;
}

int request_read(struct buf *lines, struct proxy_request *out, struct error *err)
{
    *out = (struct proxy_request){0};
    if (!lines->length)
        return error_set(err, ERROR_INVALID, "it begins with an empty line");
    if (syntax_read_fields(lines, &out->head, err) < 0)
        return -1;
    char *rest = lines->data;
    out->method = strsep(&rest, " ");
    const char *target = strsep(&rest, " ");
    out->version = rest;
    if (!rest || !syntax_is_token(out->method) || strchr(target, '\t') ||
        (strcmp(rest, "HTTP/1.1") != 0 && strcmp(rest, "HTTP/1.0") != 0))
        return error_set(err, ERROR_INVALID, "it does not begin with a request line of HTTP/1");
    bool is_old = strcmp(rest, "HTTP/1.0") == 0;
    if (is_old && out->head.chunked)
        return error_set(err, ERROR_INVALID, "HTTP/1.0 has no Transfer-Encoding");
    out->is_tunnel = strcasecmp(out->method, "CONNECT") == 0;
    out->expects_continue =
        !is_old && syntax_list_has(syntax_find_field(&out->head, "Expect"), "100-continue");
    return read_target(target, out, err) < 0 ? -1 : check_host(out, err);
}

static bool is_named_by_connection(const struct reply_head *head, const char *name)
{
    for (size_t i = 0; i < head->count; i++)
        if (strcasecmp(head->fields[i].name, "Connection") == 0 &&
            syntax_list_has(head->fields[i].value, name))
            return true;
    return false;
}

static void write_fields(const struct reply_head *head, const char *left_out, struct buf *out)
{
    for (size_t i = 0; i < head->count; i++) {
        const struct field *field = &head->fields[i];
        if (!relay_is_hop_by_hop(field->name) && !syntax_list_has(left_out, field->name) &&
            !is_named_by_connection(head, field->name))
            buf_printf(out, "%s: %s\r\n", field->name, field->value);
    }
    if (head->chunked)
        buf_puts(out, "Transfer-Encoding: chunked\r\n");
    if (head->length != LENGTH_UNKNOWN)
        buf_printf(out, "Content-Length: %" PRId64 "\r\n", head->length);
    buf_puts(out, "Connection: close\r\n\r\n");
}

void request_write_head(const struct proxy_request *request, struct buf *out)
{
    buf_printf(out, "%s %s%s %s\r\nHost: %.*s\r\n", request->method,
               *request->path == '/' ? "" : "/", request->path, request->version,
               (int)(request->path - request->authority), request->authority);
    write_fields(&request->head, "Host,Expect", out);
}

void reply_write_head(const char *status_line, const struct reply_head *head, struct buf *out)
{
    buf_printf(out, "%s\r\n", status_line);
    write_fields(head, NULL, out);
}
