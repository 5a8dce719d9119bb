/* The Streamable HTTP transport. Each message is a POST, made by the thread that sends it. */
#include <string.h>

#include "base/clock.h"
#include "base/util.h"
#include "http/client.h"
#include "http/sse.h"
#include "http/url.h"
#include "tools/upstream/transport.h"

#define FAREWELL_PATIENCE_MS 1000
#define ERROR_BODY_MAX_BYTES (64 * KIB)
#define EVENT_ID_MAX_BYTES KIB
#define RESUME_DEFAULT_MS 1000
#define RESUME_MIN_MS 50

struct endpoint {
    pthread_mutex_t lock;
    struct buf session;
    atomic_bool wants_slash; /* it redirects to its own URL with a slash at the end */
};

struct transfer {
    struct peer *peer;
    struct exchange *exchange;
    struct buf session; /* that it was sent in */
    int status;
    bool streams;
    bool redirects_to_slash;
    struct buf body;
    struct sse_reader events;
};

static int perform(struct transfer *transfer, const char *method, struct error *err);

static void transfer_free(struct transfer *transfer)
{
    buf_free(&transfer->session);
    buf_free(&transfer->body);
    sse_reader_free(&transfer->events);
}
#define cleanup_transfer __attribute__((cleanup(transfer_free)))

static bool succeeded(const struct transfer *transfer)
{
    return transfer->status / 100 == 2;
}

static int too_large(struct error *err)
{
    return error_set(err, ERROR_TOO_LARGE, "it sent a message of more than %zu MiB",
                     PEER_MESSAGE_MAX_BYTES / MIB);
}

/* In a POST of its own, while the stream that brought it waits. */
static void answer_request(const struct transfer *stream, const struct rpc_message *message)
{
    const struct request *ours = &stream->exchange->request;
    cleanup_exchange struct exchange answer = {
        .request = {.deadline_ms = ours->deadline_ms, .scope = ours->scope}};
    cleanup_transfer struct transfer transfer = {.peer = stream->peer, .exchange = &answer};
    buf_puts(&transfer.session, buf_text(&stream->session));
    rpc_answer(message, &answer.text);
    struct error ignored;
    perform(&transfer, "POST", &ignored);
}

static void receive(struct transfer *transfer, struct span text)
{
    struct exchange *exchange = transfer->exchange;
    struct rpc_message message = rpc_parse(text);
    if (message.kind == RPC_LIST_CHANGED) {
        transfer->peer->list_changed = true;
    } else if (message.kind == RPC_REQUEST) {
        answer_request(transfer, &message);
    } else if (message.kind == RPC_PROGRESS) {
        rpc_report_progress(transfer->peer, message.body, exchange->request.scope);
    } else if (!exchange->answered && (message.request == exchange->id ||
                                       (message.kind == RPC_ERROR && !message.request))) {
        rpc_settle(&message, exchange);
    }
}

static int on_event(void *context, const char *type, const struct buf *data, struct error *err)
{
    (void)err;
    if (strcmp(type, "message") == 0)
        receive(context, span_of(data));
    return 0;
}

static int on_head(void *context, int status, const char *head, struct error *err)
{
    struct transfer *transfer = context;
    struct endpoint *endpoint = transfer->peer->state;
    cleanup_buf struct buf type = {0};
    cleanup_buf struct buf location = {0};
    http_head_text(head, "Content-Type", &type);
    http_head_text(head, "Location", &location);
    transfer->status = status;
    transfer->streams = succeeded(transfer) && strcasestr(buf_text(&type), "text/event-stream");
    transfer->redirects_to_slash = (status == 307 || status == 308) && location.length &&
                                   location.data[location.length - 1] == '/';
    if (!succeeded(transfer) || !transfer->exchange->handshake || transfer->peer->revision ||
        transfer->session.length)
        return 0;
    http_head_text(head, MCP_CLIENT_HEADER, &transfer->session);
    SCOPED_LOCK(&endpoint->lock);
    buf_free(&endpoint->session);
    buf_puts(&endpoint->session, buf_text(&transfer->session));
    return buf_check(&endpoint->session, err);
}

static int on_data(void *context, const char *data, size_t length, struct error *err)
{
    struct transfer *transfer = context;
    if (!succeeded(transfer))
        length = MIN(length, ERROR_BODY_MAX_BYTES - transfer->body.length);
    else if (!transfer->exchange->id)
        return 0;
    if (transfer->streams) {
        if (sse_feed(&transfer->events, data, length, on_event, transfer, err) < 0)
            return err->kind == ERROR_TOO_LARGE ? too_large(err) : -1;
        /* A server need not end the stream after its response. */
        return transfer->exchange->answered ? error_set(err, ERROR_CANCELLED, "answered") : 0;
    }
    if (transfer->body.length + length > PEER_MESSAGE_MAX_BYTES)
        return too_large(err);
    buf_append(&transfer->body, data, length);
    return buf_check(&transfer->body, err);
}

static int on_wait(void *context, struct error *err)
{
    const struct transfer *transfer = context;
    const struct request *request = &transfer->exchange->request;
    /* The farewell has no text, and is said even though the service is stopping. */
    if (!transfer->exchange->text.length && clock_now_ms() < request->deadline_ms)
        return 0;
    return peer_check_patience(transfer->peer, request->scope, request->deadline_ms, err);
}

static json_t *make_headers(const struct transfer *transfer)
{
    const struct peer *peer = transfer->peer;
    const char *revision = peer->revision;
    /* An empty Expect keeps libcurl from pausing before a large body. */
    json_t *headers = json_pack("[s, s, s]", "Content-Type: application/json",
                                "Accept: application/json, text/event-stream", "Expect:");
    if (revision)
        json_push_text(headers, MCP_REVISION_HEADER ": %s", revision);
    if (transfer->session.length)
        json_push_text(headers, MCP_CLIENT_HEADER ": %s", transfer->session.data);
    if (transfer->events.last_id.length)
        json_push_text(headers, "Last-Event-ID: %s", transfer->events.last_id.data);
    if (peer_is_stateless(peer) && transfer->exchange->request.method)
        headers_mirror(&transfer->exchange->request, headers);

    /* People often write Content-Type or Accept too, and servers refuse two of them. */
    size_t ours = json_array_size(headers);
    for (size_t i = 0; i < json_array_size(peer->config->headers); i++) {
        const char *line = json_string_value(json_array_get(peer->config->headers, i));
        bool taken = false;
        for (size_t j = 0; j < ours; j++)
            taken |= strncasecmp(line, json_string_value(json_array_get(headers, j)),
                                 strcspn(line, ":") + 1) == 0;
        if (!taken)
            json_array_append_new(headers, json_string_nocheck(line));
    }
    return headers;
}

static int perform(struct transfer *transfer, const char *method, struct error *err)
{
    const struct endpoint *endpoint = transfer->peer->state;
    cleanup_json json_t *headers = make_headers(transfer);
    cleanup_buf struct buf lines = {0};
    cleanup_buf struct buf url = {0};
    for (size_t i = 0; i <= json_array_size(headers); i++) {
        const char *line = json_string_value(json_array_get(headers, i));
        buf_append(&lines, (const void *)&line, sizeof line);
    }
    buf_printf(&url, "%s%s", transfer->peer->config->url.data, endpoint->wants_slash ? "/" : "");
    buf_truncate(&transfer->body, 0);
    transfer->status = 0;

    /* A new client has no kept connection, on whose failure libcurl would send a call again. */
    struct http_client *client;
    if (buf_check(&lines, err) < 0 || buf_check(&url, err) < 0 ||
        http_client_open(&client, err) < 0)
        return -1;
    struct http_request request = {.method = method,
                                   .url = url.data,
                                   .direct = url_is_loopback(url.data),
                                   .once = true,
                                   .headers = BUF_ITEMS(&lines, const char *),
                                   .body = strcmp(method, "POST") == 0 ? &transfer->exchange->text
                                                                       : NULL,
                                   .cancel_fd = -1,
                                   .on_head = on_head,
                                   .on_data = on_data,
                                   .on_wait = on_wait,
                                   .context = transfer};
    int status = http_perform(client, &request, err);
    http_client_close(client);
    return status < 0 && !transfer->exchange->answered ? -1 : 0;
}

/* No other redirect is followed, since the credentials would go with it. This one is how Python's
 * servers answer /mcp. */
static int post(struct transfer *transfer, struct error *err)
{
    struct endpoint *endpoint = transfer->peer->state;
    const struct buf *url = &transfer->peer->config->url;
    if (perform(transfer, "POST", err) < 0)
        return -1;
    if (!transfer->redirects_to_slash || !transfer->exchange->handshake ||
        url->data[url->length - 1] == '/' || strchr(url->data, '?') ||
        atomic_exchange(&endpoint->wants_slash, true))
        return 0;
    return perform(transfer, "POST", err);
}

static bool can_resume(const struct transfer *transfer)
{
    size_t id_length = transfer->events.last_id.length;
    return transfer->streams && transfer->status && !transfer->exchange->answered && id_length &&
           id_length <= EVENT_ID_MAX_BYTES && !peer_is_stateless(transfer->peer);
}

/* A server may end a stream early, and have us ask for the rest. That does not repeat the call. */
static int resume(struct transfer *transfer, struct error *err)
{
    const struct request *request = &transfer->exchange->request;
    int64_t pause = transfer->events.retry_ms ? transfer->events.retry_ms : RESUME_DEFAULT_MS;
    int64_t now = clock_now_ms();
    struct pollfd fds[] = {{transfer->peer->stop_fd, POLLIN, 0},
                           {request->scope ? request->scope->caller.cancel_fd : -1, POLLRDHUP, 0}};
    clock_poll(fds, ARRAY_SIZE(fds),
               now + MIN(MAX(pause, RESUME_MIN_MS), request->deadline_ms - now));
    sse_restart(&transfer->events);
    if (on_wait(transfer, err) < 0 || perform(transfer, "GET", err) < 0)
        return -1;
    if (!transfer->streams)
        return error_set(err, ERROR_LOST, "it broke off its reply, and would not resume it");
    return 0;
}

/* The specification says 404, but many servers say 400 in these words. */
static bool session_has_expired(const struct transfer *transfer)
{
    struct span error = json_scan_member(span_of(&transfer->body), "error");
    double code = span_number(json_scan_member(error, "code"));
    return transfer->session.length &&
           (transfer->status == 404 || (transfer->status == 400 && (code == 0 || code == -32000) &&
                                        strcasestr(buf_text(&transfer->body), "session id")));
}

static int explain_status(struct transfer *transfer, struct error *err)
{
    struct peer *peer = transfer->peer;
    struct endpoint *endpoint = peer->state;
    int status = transfer->status;
    if (status == 401)
        return error_set(err, ERROR_UNAUTHORIZED, "it answered 401 Unauthorized");
    if (session_has_expired(transfer)) {
        SCOPED_LOCK(&endpoint->lock);
        /* Another call may have begun a new one already. */
        if (strcmp(buf_text(&endpoint->session), transfer->session.data) == 0) {
            peer->ready = false;
            buf_free(&endpoint->session);
        }
        return error_set(err, ERROR_GONE, "it keeps forgetting its session");
    }
    if (!peer->revision && (status == 404 || status == 405))
        return error_set(err, ERROR_INVALID,
                         "it answered %d, so its URL is not one of Streamable HTTP (the old "
                         "HTTP+SSE transport is not supported)",
                         status);
    cleanup_buf struct buf words = {0};
    peer_quote(peer, span_of(&transfer->body), QUOTE_START, &words);
    return error_set(err, status / 100 == 4 ? ERROR_INVALID : ERROR_LOST, "it answered %d%s%s%s",
                     status, status / 100 == 3 ? ", a redirect, which is not followed" : "",
                     words.length ? ": " : "", buf_text(&words));
}

static int http_exchange(struct peer *peer, struct exchange *exchange, struct error *err)
{
    struct endpoint *endpoint = peer->state;
    cleanup_transfer struct transfer transfer = {
        .peer = peer, .exchange = exchange, .events.limit = PEER_MESSAGE_MAX_BYTES};
    {
        SCOPED_LOCK(&endpoint->lock);
        if (!peer->ready && !exchange->handshake)
            return error_set(err, ERROR_GONE, "it keeps forgetting its session");
        buf_puts(&transfer.session, buf_text(&endpoint->session));
    }
    int result = post(&transfer, err);
    if (result < 0 && err->errnum == ENOTCONN) {
        peer->ready = false;
        err->kind = ERROR_GONE;
        return -1;
    }
    if (result == 0 && !succeeded(&transfer))
        return explain_status(&transfer, err);
    while ((result == 0 || err->kind == ERROR_LOST) && can_resume(&transfer))
        result = resume(&transfer, err);
    if (result < 0 || !exchange->id)
        return result;
    if (!transfer.streams)
        receive(&transfer, span_of(&transfer.body));
    if (!exchange->answered)
        return error_set(err, ERROR_LOST, "its reply holds no MCP response");
    return 0;
}

static int http_open(struct peer *peer, struct error *err)
{
    (void)peer, (void)err;
    return 0;
}

static void http_close(struct peer *peer)
{
    struct endpoint *endpoint = peer->state;
    struct exchange farewell = {.request.deadline_ms = clock_now_ms() + FAREWELL_PATIENCE_MS};
    cleanup_transfer struct transfer transfer = {.peer = peer, .exchange = &farewell};
    pthread_mutex_lock(&endpoint->lock);
    transfer.session = endpoint->session;
    endpoint->session = (struct buf){0};
    pthread_mutex_unlock(&endpoint->lock);
    struct error ignored;
    if (transfer.session.length)
        perform(&transfer, "DELETE", &ignored);
}

static int http_init(struct peer *peer, struct error *err)
{
    struct endpoint *endpoint = malloc(sizeof *endpoint);
    if (!endpoint)
        return error_no_memory(err);
    *endpoint = (struct endpoint){.lock = PTHREAD_MUTEX_INITIALIZER};
    peer->state = endpoint;
    return 0;
}

static void http_free(struct peer *peer)
{
    free(peer->state);
}

const struct transport http_transport = {http_init, http_free, http_open, http_close,
                                         http_exchange};
