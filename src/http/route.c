/* Matching a request to its route, and decoding its path and query. */
#include <string.h>

#include "base/percent.h"
#include "http/call.h"

static int add_decoded(json_t *to, const char *name, size_t name_length, const char *value,
                       size_t length, struct error *err)
{
    cleanup_buf struct buf key = {0};
    cleanup_buf struct buf decoded = {0};
    buf_append(&key, name, name_length);
    if (percent_decode(&decoded, value, length, err) < 0)
        return -1;
    json_t *string = json_stringn_nocheck(buf_text(&decoded), decoded.length);
    return json_object_set_new_nocheck(to, buf_text(&key), string) < 0 ? error_no_memory(err) : 0;
}

/* Returns 1 if it matches. With `params` it also decodes them, and can fail. */
static int match(const char *pattern, const char *path, json_t *params, struct error *err)
{
    while (*pattern) {
        if (*pattern != '{') {
            /* The rest may be left out together with its slash. */
            bool at_rest = !*path && pattern[1] == '{' && strchr(pattern, '*');
            if (!at_rest && *pattern != *path++)
                return 0;
            pattern++;
            continue;
        }
        size_t name_length = strcspn(++pattern, "*}");
        bool is_rest = pattern[name_length] == '*';
        size_t length = is_rest ? strlen(path) : strcspn(path, "/");
        if (!length && !is_rest)
            return 0;
        if (params && add_decoded(params, pattern, name_length, path, length, err) < 0)
            return -1;
        pattern = strchr(pattern, '}') + 1;
        path += length;
    }
    return !*path;
}

struct query_reader {
    json_t *query;
    struct error *err;
    int result;
};

static enum MHD_Result read_argument(void *context, enum MHD_ValueKind kind, const char *name,
                                     const char *value)
{
    (void)kind;
    struct query_reader *reader = context;
    reader->result = add_decoded(reader->query, name, strlen(name), value,
                                 value ? strlen(value) : 0, reader->err);
    return reader->result < 0 ? MHD_NO : MHD_YES;
}

static int read_query(struct http_call *call, struct error *err)
{
    call->query = json_object();
    struct query_reader reader = {call->query, err, 0};
    MHD_get_connection_values(call->connection, MHD_GET_ARGUMENT_KIND, read_argument, &reader);
    return reader.result;
}

static bool takes_method(const struct http_route *route, const char *method)
{
    return strcmp(route->method, "*") == 0 ||
           strcmp(route->method, strcmp(method, "HEAD") == 0 ? "GET" : method) == 0;
}

int call_route(struct http_call *call, struct buf *allow, struct error *err)
{
    int query = read_query(call, err);
    call->mount = call->config->mounts;
    while (call->mount->face->claims && !call->mount->face->claims(call->mount->context, call))
        call->mount++;

    for (const struct http_route *route = call->mount->face->routes; route->method; route++) {
        if (!match(route->path, call->path, NULL, err))
            continue;
        if (takes_method(route, call->method)) {
            call->route = route;
            buf_free(allow);
            /* A route for every path passes the target on, so it need not be one that we can read.
             */
            if (strcmp(route->path, "/{*}") == 0)
                return 0;
            call->params = json_object();
            return query < 0 || match(route->path, call->path, call->params, err) < 0 ? -1 : 0;
        }
        buf_printf(allow, "%s%s", allow->length ? ", " : "", route->method);
    }
    if (allow->length)
        return error_set(err, ERROR_INVALID, "%.200s takes %s, not %.16s", call->path, allow->data,
                         call->method);
    return error_set(err, ERROR_NOT_FOUND, "there is no route %.200s%s", call->path,
                     call->mount->face->claims ? "" : "; /openapi.json lists them");
}

const char *http_param(const struct http_call *call, const char *name)
{
    return json_get_text(call->params, name);
}

const char *http_query(const struct http_call *call, const char *name)
{
    return json_string_value(json_object_get(call->query, name));
}
