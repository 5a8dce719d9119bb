/* Taking requests from libmicrohttpd: routing, the key, and the limits on bodies. */
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/socket.h"
#include "base/thread.h"
#include "base/util.h"
#include "http/call.h"
#include "http/journal.h"
#include "http/tls.h"

/* Between the requests of a caller with a key. Longer than clients' pools keep a connection. */
#define KEEP_ALIVE_SECONDS 640U
#define HEADER_MEMORY_BYTES (64 * KIB)
#define BODIES_AT_THE_LIMIT 8
/* These are never refused for the total, or a few large ones that stall would shut all callers out.
 */
#define SMALL_BODY_BYTES (64 * KIB)
#define LINGER_MS 2000
#define DISCARD_MAX_BYTES (64 * MIB)
#define UPLOAD_DISCARD_MAX_BYTES (2048 * MIB)

static int too_large(const struct http_call *call, struct error *err)
{
    return error_set(err, ERROR_TOO_LARGE,
                     "the request's body is larger than %zu bytes (SANDBOX_REQUEST_MAX_BYTES)",
                     call->config->body_max_bytes);
}

static int dispatch(struct http_call *call, struct error *err)
{
    const struct http_dispatcher *dispatcher = call->config->dispatcher;
    cleanup_buf struct buf subject = {0};
    if (dispatcher && call->mount->face->subject)
        call->mount->face->subject(call->mount->context, call, &subject);
    if (!subject.length || subject.failed)
        return buf_check(&subject, err);
    int here = dispatcher->dispatch(dispatcher->context, call, subject.data, &call->hold, err);
    if (here == 0 && call->mount->face->is_anonymous && call->mount->face->is_anonymous(call))
        return http_admit_anonymous(call, err);
    return here;
}

static int admit(struct http_call *call, struct buf *allow, struct error *err)
{
    const struct http_config *config = call->config;
    if (call_route(call, allow, err) < 0 ||
        (call->route->access != HTTP_PUBLIC &&
         call->mount->face->authorize(call->mount->context, call, call->route->access,
                                      &call->identity, err) < 0))
        return -1;
    /* What had arrived before a socket was shut down can still be read, and must not be done. */
    if (call->route->access != HTTP_PUBLIC && !lobby_vouch(&call->server->lobby, call->seat))
        return error_set(err, ERROR_BUSY, "SANDBOX_MAX_CONNECTIONS are open");
    if (call->route->style == HTTP_STREAMS)
        return dispatch(call, err);
    const char *length = http_header(call, "Content-Length");
    return length && strtoull(length, NULL, 10) > config->body_max_bytes ? too_large(call, err) : 0;
}

static int keep_body(struct http_server *server, struct http_call *call, const char *data,
                     size_t size, struct error *err)
{
    if (call->received > server->config.body_max_bytes)
        return too_large(call, err);
    if (call->route->access == HTTP_PUBLIC)
        return 0; /* Nobody without a key gets to use our memory. */

    pthread_mutex_lock(&server->mutex);
    bool fits = call->received <= SMALL_BODY_BYTES ||
                server->body_bytes + size <= BODIES_AT_THE_LIMIT * server->config.body_max_bytes;
    server->body_bytes += fits ? size : 0;
    pthread_mutex_unlock(&server->mutex);
    if (!fits)
        return error_set(
            err, ERROR_BUSY,
            "the requests in progress total %d times SANDBOX_REQUEST_MAX_BYTES; try again",
            BODIES_AT_THE_LIMIT);
    call->counted += size;
    buf_append(&call->body, data, size);
    return buf_check(&call->body, err);
}

bool call_has_body(const struct http_call *call)
{
    const char *length = http_header(call, "Content-Length");
    return (length && strtoull(length, NULL, 10)) || http_header(call, "Transfer-Encoding");
}

void call_set_patience(struct http_call *call, unsigned seconds)
{
    /* The library starts the time anew only when it was switched off. */
    MHD_set_connection_option(call->connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
    MHD_set_connection_option(call->connection, MHD_CONNECTION_OPTION_TIMEOUT, seconds);
}

/* The handler may first wait for a worker, and that is not the client being idle. */
static bool start_upload(struct http_call *call)
{
    stream_start_handler(call);
    bool wanted = stream_await_wish(call);
    call_set_patience(call, CALL_PATIENCE_SECONDS);
    return wanted;
}

static enum MHD_Result send_response(struct http_call *call)
{
    /* A reply that is passed on has them already. */
    if (call->mount->face->add_headers && !(call->forward && call->streaming))
        call->mount->face->add_headers(call->mount->context, call);
    journal_reply(&call->server->journal, call);
    return call->response ? MHD_queue_response(call->connection, call->status, call->response)
                          : MHD_NO;
}

static int socket_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **state,
                          enum MHD_ConnectionNotificationCode what)
{
    struct http_server *server = context;
    if (what == MHD_CONNECTION_NOTIFY_STARTED) {
        *state = calloc(1, sizeof(struct seat));
        if (!*state || !lobby_enter(&server->lobby, *state, socket_of(connection)))
            shutdown(socket_of(connection), SHUT_RDWR);
    } else if (*state) {
        lobby_leave(&server->lobby, *state);
        free(TAKE(*state));
    }
}

/* The only time at which the library shows the target as it was sent. */
static void *on_request_line(void *context, const char *target, struct MHD_Connection *connection)
{
    struct http_server *server = context;
    struct seat *seat =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    struct http_call *call = seat ? malloc(sizeof *call) : NULL;
    if (!call)
        return NULL;
    *call = (struct http_call){.server = server,
                               .config = &server->config,
                               .connection = connection,
                               .target = strdup(target ? target : ""),
                               .client_fd = socket_of(connection),
                               .seat = seat,
                               .upgraded_fd = -1,
                               .mutex = PTHREAD_MUTEX_INITIALIZER};
    clock_cond_init(&call->changed);
    call_set_patience(call, CALL_PATIENCE_SECONDS);
    return call;
}

static enum MHD_Result on_headers(struct http_server *server, struct http_call *call,
                                  const char *method, const char *path)
{
    call->method = method;
    call->path = path;
    journal_begin(call);
    pthread_mutex_lock(&server->mutex);
    server->calls++;
    pthread_mutex_unlock(&server->mutex);

    struct error err;
    cleanup_buf struct buf allow = {0};
    if (admit(call, &allow, &err) < 0)
        call_reply_error(call, &err, allow.data);
    else if (call->route->style != HTTP_STREAMS || !call_has_body(call) || start_upload(call))
        return MHD_YES;
    call->answered_early = true;
    return send_response(call);
}

static bool accepts_events(const struct http_call *call)
{
    const char *accept = http_header(call, "Accept");
    enum http_style style = call->route->style;
    return accept && (style == HTTP_EVENTS || style == HTTP_SSE) &&
           strcasestr(accept, style == HTTP_SSE ? EVENT_STREAM : NDJSON);
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *data, size_t *size, void **state)
{
    (void)connection;
    (void)version;
    struct http_server *server = context;
    struct http_call *call = *state;
    if (!call || !call->target)
        return MHD_NO;
    if (!call->method)
        return on_headers(server, call, method, path);

    /* libmicrohttpd cannot answer in mid-upload, so the rest of a refused body is read and dropped.
     */
    if (*size && call->has_thread) {
        stream_deliver(call, data, *size);
        call_set_patience(call, CALL_PATIENCE_SECONDS);
        *size = 0;
        return call->received > UPLOAD_DISCARD_MAX_BYTES ? MHD_NO : MHD_YES;
    }
    if (*size) {
        call->received += *size;
        if (!call->refused && keep_body(server, call, data, *size, &call->refusal) < 0) {
            call->refused = true;
            buf_free(&call->body);
        }
        *size = 0;
        return call->received > server->config.body_max_bytes + DISCARD_MAX_BYTES ? MHD_NO
                                                                                  : MHD_YES;
    }

    if (!call->refused && call->route->style != HTTP_STREAMS)
        call->refused = dispatch(call, &call->refusal) < 0;
    call->wants_events = accepts_events(call);
    if (call->refused) {
        call_reply_error(call, &call->refusal, NULL);
    } else if (call->wants_events || call->forward || call->route->style == HTTP_STREAMS) {
        if (!call->has_thread)
            stream_start_handler(call);
        stream_await_response(call);
    } else {
        call_handle(call);
    }
    return send_response(call);
}

void call_linger(int fd)
{
    socket_linger(fd, clock_now_ms() + LINGER_MS);
}

static void on_completed(void *context, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode how)
{
    (void)connection;
    struct http_server *server = context;
    struct http_call *call = TAKE(*state);
    if (!call)
        return;
    if (how != MHD_REQUEST_TERMINATED_COMPLETED_OK)
        shutdown(call->client_fd, SHUT_RDWR); /* This is how a running handler learns of it. */
    else if (call->answered_early && call_has_body(call))
        call_linger(call->client_fd);
    stream_await_handler(call);
    journal_end(&server->journal, call, how == MHD_REQUEST_TERMINATED_COMPLETED_OK);
    forward_free(call->forward);
    if (call->hold)
        call->config->dispatcher->release(call->hold);
    if (call->identity && !call->anonymous && how == MHD_REQUEST_TERMINATED_COMPLETED_OK) {
        call_set_patience(call, KEEP_ALIVE_SECONDS);
        lobby_rest(&server->lobby, call->seat);
    } else {
        lobby_doubt(&server->lobby, call->seat);
    }

    pthread_mutex_lock(&server->mutex);
    server->body_bytes -= call->counted;
    call_return_quotas(call);
    if (call->method && --server->calls == 0)
        pthread_cond_broadcast(&server->idle);
    pthread_mutex_unlock(&server->mutex);

    if (call->response)
        MHD_destroy_response(call->response);
    pthread_cond_destroy(&call->changed);
    buf_free(&call->body);
    stream_free(call);
    json_decref(call->identity);
    json_decref(call->params);
    json_decref(call->query);
    json_decref(call->quotas);
    json_decref(call->details);
    free(call->target);
    free(call);
}

/* The library's own decoding turns %2F into a separator and cuts the path at %00. */
static size_t keep_escapes(void *context, struct MHD_Connection *connection, char *text)
{
    (void)context;
    (void)connection;
    return strlen(text);
}

int http_server_start(int listener, const struct http_config *config, struct http_server **out,
                      struct error *err)
{
    cleanup_close int owned = listener;
    cleanup_free struct http_server *server = malloc(sizeof *server);
    cleanup_json json_t *quotas = json_object();
    if (!server || !quotas)
        return error_no_memory(err);
    *server = (struct http_server){.config = *config,
                                   .mutex = PTHREAD_MUTEX_INITIALIZER,
                                   .quotas = quotas,
                                   .journal.mutex = PTHREAD_MUTEX_INITIALIZER};
    clock_cond_init(&server->idle);
    lobby_init(&server->lobby, config->max_connections);
    if (config->dispatcher &&
        tls_front_start(-1, &(struct tls_config){0}, &server->outgoing, err) < 0)
        return -1;

    /* clang-format off */
    server->daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC | MHD_ALLOW_UPGRADE,
        0, NULL, NULL, on_request, server,
        MHD_OPTION_LISTEN_SOCKET, take_fd(&owned),
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, server,
        MHD_OPTION_URI_LOG_CALLBACK, on_request_line, server,
        MHD_OPTION_UNESCAPE_CALLBACK, keep_escapes, NULL,
        MHD_OPTION_CONNECTION_LIMIT, config->max_connections + LOBBY_SPARE,
        MHD_OPTION_CONNECTION_TIMEOUT, CALL_PATIENCE_SECONDS,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, HEADER_MEMORY_BYTES,
        MHD_OPTION_THREAD_STACK_SIZE, THREAD_STACK_BYTES,
        MHD_OPTION_END);
    /* clang-format on */
    if (!server->daemon) {
        error_format_errno(err, "start the HTTP server");
        tls_front_stop(server->outgoing);
        return -1;
    }
    json_incref(quotas);
    *out = TAKE(server);
    return 0;
}

static void add_connection(void *context, int socket, const struct sockaddr *client, socklen_t size)
{
    const struct http_server *server = context;
    MHD_add_connection(server->daemon, socket, client, size);
}

int http_server_add_tls(struct http_server *server, int listener, SSL_CTX *certificate,
                        struct error *err)
{
    /* With room to spare, so that it is our own lobby which judges those that have shaken hands. */
    struct tls_config config = {certificate, server->config.max_connections + LOBBY_SPARE,
                                add_connection, server};
    return tls_front_start(listener, &config, &server->tls, err);
}

int call_dial_tls(struct http_call *call, int socket, const char *fingerprint, struct error *err)
{
    return tls_front_dial(call->server->outgoing, socket, fingerprint, err);
}

bool http_server_await_idle(struct http_server *server, int64_t deadline_ms)
{
    SCOPED_LOCK(&server->mutex);
    while (server->calls && clock_cond_wait(&server->idle, &server->mutex, deadline_ms))
        continue;
    return !server->calls;
}

void http_server_stop(struct http_server *server)
{
    if (!server)
        return;
    tls_front_stop(server->tls);
    MHD_stop_daemon(server->daemon);
    tls_front_stop(server->outgoing);
    journal_close(&server->journal);
    json_decref(server->quotas);
    free(server);
}
