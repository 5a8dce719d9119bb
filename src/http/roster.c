/* What one call can learn of the others in progress: how many share a quota, and their names. */
#include <string.h>
#include <sys/socket.h>

#include "base/util.h"
#include "http/call.h"

/* With the mutex held. */
static void change_count(struct http_server *server, const char *name, int by)
{
    json_t *count = json_object_get(server->quotas, name);
    json_integer_set(count, json_integer_value(count) + by);
    if (!json_integer_value(count))
        json_object_del(server->quotas, name);
}

bool http_take_quota(struct http_call *call, const char *name, unsigned limit)
{
    json_t *counts = call->server->quotas;
    SCOPED_LOCK(&call->server->mutex);
    if (!call->quotas)
        call->quotas = json_array();
    if (!json_object_get(counts, name) && json_object_set_new(counts, name, json_integer(0)) < 0)
        return false;
    bool taken = json_get_integer(counts, name) < limit &&
                 json_array_append_new(call->quotas, json_string(name)) == 0;
    change_count(call->server, name, taken);
    return taken;
}

void call_return_quotas(const struct http_call *call)
{
    for (size_t i = 0; i < json_array_size(call->quotas); i++)
        change_count(call->server, json_string_value(json_array_get(call->quotas, i)), -1);
}

int http_admit_anonymous(struct http_call *call, struct error *err)
{
    call->anonymous = true;
    if (http_take_quota(call, "anonymous", (call->config->max_connections + 1) / 2))
        return 0;
    return error_set(err, ERROR_BUSY,
                     "requests without a credential hold half of SANDBOX_MAX_CONNECTIONS");
}

void http_name_call(struct http_call *call, const char *name)
{
    SCOPED_LOCK(&call->server->mutex);
    call->name = name;
    call->interrupted = false;
    LIST_INSERT_HEAD(&call->server->named, call, named);
}

bool http_drop_name(struct http_call *call)
{
    SCOPED_LOCK(&call->server->mutex);
    LIST_REMOVE(call, named);
    return call->interrupted;
}

void http_interrupt_named(struct http_call *call, const char *name)
{
    struct http_call *other;
    SCOPED_LOCK(&call->server->mutex);
    LIST_FOREACH(other, &call->server->named, named)
    if (strcmp(other->name, name) == 0) {
        other->interrupted = true;
        shutdown(other->client_fd, SHUT_RD);
    }
}
