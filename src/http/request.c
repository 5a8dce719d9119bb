/* What a handler can learn of its request. */
#include <string.h>

#include "http/call.h"

const char *http_method(const struct http_call *call)
{
    return call->method;
}

const char *http_path(const struct http_call *call)
{
    return call->path;
}

const char *http_target(const struct http_call *call)
{
    return call->target;
}

const char *http_header(const struct http_call *call, const char *name)
{
    return MHD_lookup_connection_value(call->connection, MHD_HEADER_KIND, name);
}

struct header_walk {
    http_header_visitor *visit;
    void *context;
    struct error *err;
    int result;
};

static enum MHD_Result visit_header(void *context, enum MHD_ValueKind kind, const char *name,
                                    const char *value)
{
    (void)kind;
    struct header_walk *walk = context;
    walk->result = walk->visit(walk->context, name, value ? value : "", walk->err);
    return walk->result < 0 ? MHD_NO : MHD_YES;
}

int http_each_header(const struct http_call *call, http_header_visitor *visit, void *context,
                     struct error *err)
{
    struct header_walk walk = {visit, context, err, 0};
    MHD_get_connection_values(call->connection, MHD_HEADER_KIND, visit_header, &walk);
    return walk.result < 0 ? -1 : 0;
}

const char *http_bearer(const struct http_call *call)
{
    const char *header = http_header(call, "Authorization");
    if (!header || strncasecmp(header, "Bearer ", 7) != 0)
        return NULL;
    return header + 7 + strspn(header + 7, " ");
}

const json_t *http_identity(const struct http_call *call)
{
    return call->identity;
}

int http_client_fd(const struct http_call *call)
{
    return call->client_fd;
}

const struct buf *http_body(const struct http_call *call)
{
    return &call->body;
}

int http_body_json(struct http_call *call, json_t **out, struct error *err)
{
    if (!call->body.length)
        return (*out = json_object()) ? 0 : error_no_memory(err);
    int result = json_parse_request(call->body.data, call->body.length, out, err);
    buf_free(&call->body);
    return result < 0 ? error_wrap(err, "the request's body") : 0;
}
