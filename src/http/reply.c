/* Answering a call, and the mapping from errors to statuses. */

#include <sys/socket.h>

#include "base/clock.h"
#include "base/log.h"
#include "http/call.h"

#define RETRY_AFTER_SECONDS 1
#define STRINGIFY(x) #x
#define TEXT_OF(x) STRINGIFY(x)

static const struct {
    unsigned status;
    const char *code;
} failures[ERROR_KIND_COUNT] = {
    [ERROR_INTERNAL] = {500, "internal"},
    [ERROR_INVALID] = {400, "invalid_request"},
    [ERROR_UNAUTHORIZED] = {401, "unauthorized"},
    [ERROR_FORBIDDEN] = {403, "forbidden"},
    [ERROR_GONE] = {410, "gone"},
    [ERROR_DAMAGED] = {500, "snapshot_damaged"},
    [ERROR_NOT_FOUND] = {404, "not_found"},
    [ERROR_CONFLICT] = {409, "conflict"},
    [ERROR_TOO_LARGE] = {413, "too_large"},
    [ERROR_BUSY] = {429, "busy"},
    [ERROR_UNAVAILABLE] = {503, "unavailable"},
    [ERROR_LOST] = {502, "worker_lost"},
    [ERROR_TIMEOUT] = {504, "worker_timeout"},
    [ERROR_CANCELLED] = {499, "cancelled"},
};

unsigned http_status_of(const struct error *failure)
{
    return failures[failure->kind].status;
}

int http_reply(struct http_call *call, unsigned status, const char *type, struct buf *body,
               struct error *err)
{
    if (buf_check(body, err) < 0)
        return -1;
    call->response =
        MHD_create_response_from_buffer(body->length, body->data, MHD_RESPMEM_MUST_FREE);
    if (!call->response)
        return error_no_memory(err);
    *body = (struct buf){0};
    call->status = status;
    if (type)
        MHD_add_response_header(call->response, "Content-Type", type);
    MHD_add_response_header(call->response, "X-Content-Type-Options", "nosniff");
    /* An interrupt shuts the reading side, so there can be no next request. */
    if (clock_poll(&(struct pollfd){.fd = call->client_fd, .events = POLLRDHUP}, 1, 0) > 0)
        MHD_add_response_header(call->response, "Connection", "close");
    return 0;
}

int http_reply_json(struct http_call *call, unsigned status, const json_t *body, struct error *err)
{
    cleanup_buf struct buf text = {0};
    json_append(&text, body);
    buf_puts(&text, "\n");
    return http_reply(call, status, "application/json", &text, err);
}

int http_reply_empty(struct http_call *call, unsigned status, struct error *err)
{
    return http_reply(call, status, NULL, &(struct buf){0}, err);
}

void http_reply_header(struct http_call *call, const char *name, const char *value)
{
    if (call->response)
        MHD_add_response_header(call->response, name, value);
}

static bool worth_retrying(const struct error *failure)
{
    return failure->kind == ERROR_BUSY || failure->kind == ERROR_UNAVAILABLE;
}

static json_t *describe(const struct error *failure, const char *code)
{
    return json_pack("{s:s, s:o}", "code", code, "message", json_ctext(failure->message));
}

static void refuse_natively(struct http_call *call, unsigned status, const struct error *failure)
{
    cleanup_json json_t *body = json_pack("{s:o}", "error", describe(failure, call->failure_code));
    struct error ignored;
    http_reply_json(call, status, body, &ignored);
    if (failure->kind == ERROR_UNAUTHORIZED)
        http_reply_header(call, "WWW-Authenticate", "Bearer");
}

void call_reply_error(struct http_call *call, const struct error *failure, const char *allow)
{
    const struct http_face *face = call->mount->face;
    call->failure_code = allow ? "method_not_allowed" : failures[failure->kind].code;
    (face->refuse ? face->refuse
                  : refuse_natively)(call, allow ? 405 : failures[failure->kind].status, failure);
    if (allow)
        http_reply_header(call, "Allow", allow);
    if (worth_retrying(failure))
        http_reply_header(call, "Retry-After", TEXT_OF(RETRY_AFTER_SECONDS));
}

static void end_events_with_error(struct http_call *call, const struct error *failure)
{
    json_t *done = json_pack("{s:s, s:s, s:o, s:i}", "type", "done", "status", "failed", "error",
                             describe(failure, failures[failure->kind].code), "http_status",
                             (int)failures[failure->kind].status);
    if (worth_retrying(failure))
        json_object_set_new(done, "retry_after", json_integer(RETRY_AFTER_SECONDS));
    http_event(call, done);
}

void call_handle(struct http_call *call)
{
    struct error err;
    log_set_request(call->id);
    if ((call->forward ? forward_handle(call, &err)
                       : call->route->handle(call->mount->context, call, &err)) == 0)
        return;
    pthread_mutex_lock(&call->mutex);
    call->handler_failed = true;
    call->failure_code = failures[err.kind].code;
    pthread_mutex_unlock(&call->mutex);
    if (failures[err.kind].status >= 500 && err.kind != ERROR_UNAVAILABLE)
        log_warn("%s %s: %s", call->route->method, call->route->path, err.message);
    if (call->events_begun && call->route->style == HTTP_EVENTS)
        end_events_with_error(call, &err);
    else if (!call->streaming)
        call_reply_error(call, &err, NULL);
    else if (err.kind != ERROR_CANCELLED) /* The reply to HEAD ends so, and is whole. */
        shutdown(call->client_fd, SHUT_RDWR);
}
