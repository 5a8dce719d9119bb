/* Handlers that stream. libmicrohttpd pulls and pushes by callback, so the handler runs on a thread
 * of its own, and the two meet here under the call's mutex. */
#include <string.h>

#include "base/clock.h"
#include "base/thread.h"
#include "base/util.h"
#include "http/call.h"

#define KEEPALIVE_MS 10000
#define SSE_DELAY_MS 2000
#define BLOCK_BYTES (256 * KIB)
#define INBOX_FULL_BYTES (128 * KIB)
#define OUTBOX_FULL_BYTES (256 * KIB)
#define INTERRUPT_CHECK_MS 100

static void wait_for_change(struct http_call *call)
{
    pthread_cond_wait(&call->changed, &call->mutex);
}

static int client_gone(struct error *err)
{
    return error_set(err, ERROR_CANCELLED, "the client's connection has ended");
}

static bool is_sse(const struct http_call *call)
{
    return call->route->style == HTTP_SSE && !call->forward;
}

static const char *keepalive(const struct http_call *call)
{
    return is_sse(call) ? ": keepalive\n\n" : "{\"type\":\"keepalive\"}\n";
}

static bool all_read(const struct mailbox *box)
{
    return box->read == box->taken.length;
}

/* With the mutex held. */
static void take_queued(struct http_call *call, struct mailbox *box)
{
    struct buf emptied = box->taken;
    buf_truncate(&emptied, 0);
    *box = (struct mailbox){.queued = emptied, .taken = box->queued};
    pthread_cond_broadcast(&call->changed);
}

static ssize_t read_taken(struct mailbox *box, char *data, size_t size)
{
    size_t length = MIN(size, box->taken.length - box->read);
    memcpy(data, box->taken.data + box->read, length);
    box->read += length;
    return (ssize_t)length;
}

/* Returns 0, or how the reply has ended. */
static ssize_t await_output(struct http_call *call)
{
    struct buf *queued = &call->outbox.queued;
    SCOPED_LOCK(&call->mutex);
    int64_t quiet_until = call->events_begun ? clock_now_ms() + KEEPALIVE_MS : NO_DEADLINE;
    while (!queued->length && !queued->failed && !call->handler_done)
        if (!clock_cond_wait(&call->changed, &call->mutex, quiet_until) && !call->handler_done)
            buf_puts(queued, keepalive(call));
    call_set_patience(call, CALL_PATIENCE_SECONDS); /* The silence was ours. */
    if (queued->failed || (!queued->length && call->handler_failed && !call->events_begun))
        return MHD_CONTENT_READER_END_WITH_ERROR;
    if (!queued->length)
        return MHD_CONTENT_READER_END_OF_STREAM;
    take_queued(call, &call->outbox);
    return 0;
}

static ssize_t next_block(void *context, uint64_t position, char *block, size_t size)
{
    (void)position;
    struct http_call *call = context;
    ssize_t ending = all_read(&call->outbox) ? await_output(call) : 0;
    return ending ? ending : read_taken(&call->outbox, block, size);
}

/* With the mutex held. `headers` are names and values in turn, ended by NULL. */
static void publish(struct http_call *call, unsigned status, struct MHD_Response *response,
                    const char *const headers[])
{
    /* The library drops a header with an empty value, and a blank means the same. */
    for (size_t i = 0; response && headers[i]; i += 2)
        MHD_add_response_header(response, headers[i], *headers[i + 1] ? headers[i + 1] : " ");
    call->status = status;
    call->response = response;
    call->streaming = true;
    pthread_cond_broadcast(&call->changed);
}

bool http_wants_events(const struct http_call *call)
{
    return call->wants_events;
}

/* With the mutex held. */
static void begin_events(struct http_call *call)
{
    /* Without the last, nginx would hold the events back until the end. */
    const char *const headers[] = {"Content-Type",
                                   is_sse(call) ? EVENT_STREAM : NDJSON,
                                   "Cache-Control",
                                   "no-store",
                                   "X-Accel-Buffering",
                                   "no",
                                   NULL};
    if (call->events_begun)
        return;
    publish(call, 200,
            MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, 32 * KIB, next_block, call, NULL),
            headers);
    /* An interrupt would spoil the connection, when it is too late to tell a client's pool. */
    if (is_sse(call))
        http_reply_header(call, "Connection", "close");
    call->events_begun = true;
}

void http_events_begin(struct http_call *call)
{
    SCOPED_LOCK(&call->mutex);
    begin_events(call);
}

void http_event_text(struct http_call *call, const struct buf *line)
{
    SCOPED_LOCK(&call->mutex);
    begin_events(call);
    buf_puts(&call->outbox.queued, "event: message\ndata: ");
    buf_append(&call->outbox.queued, buf_text(line), line->length);
    buf_puts(&call->outbox.queued, "\n\n");
    call->outbox.queued.failed |= line->failed;
    pthread_cond_broadcast(&call->changed);
}

size_t http_events_backlog(struct http_call *call)
{
    SCOPED_LOCK(&call->mutex);
    return call->outbox.queued.length;
}

bool http_events_forgo(struct http_call *call)
{
    SCOPED_LOCK(&call->mutex);
    call->events_forgone = !call->events_begun;
    return call->events_forgone;
}

void http_event(struct http_call *call, json_t *event)
{
    SCOPED_LOCK(&call->mutex);
    begin_events(call);
    json_append(&call->outbox.queued, event);
    buf_puts(&call->outbox.queued, "\n");
    json_decref(event);
    pthread_cond_broadcast(&call->changed);
}

void http_events_await_client(struct http_call *call, int64_t deadline_ms)
{
    struct pollfd interrupt = {.fd = call->client_fd, .events = POLLRDHUP};
    SCOPED_LOCK(&call->mutex);
    while (call->outbox.queued.length >= OUTBOX_FULL_BYTES && !call->broken &&
           clock_now_ms() < deadline_ms && !clock_poll(&interrupt, 1, 0))
        clock_cond_wait(&call->changed, &call->mutex,
                        MIN(deadline_ms, clock_now_ms() + INTERRUPT_CHECK_MS));
}

int http_body_begin(struct http_call *call, unsigned status, int64_t length,
                    const char *const headers[], struct error *err)
{
    /* The library would send a last chunk even where there can be no body, and the client would
     * take it for the next reply. Caches ignore the length in a 304; that for HEAD is left out. */
    if (status == MHD_HTTP_NO_CONTENT || (status == MHD_HTTP_NOT_MODIFIED && length < 0))
        length = 0;
    struct MHD_Response *response = MHD_create_response_from_callback(
        length < 0 ? MHD_SIZE_UNKNOWN : (uint64_t)length, length < 0 ? 32 * KIB : BLOCK_BYTES,
        next_block, call, NULL);
    if (response && length < 0 && strcasecmp(call->method, "HEAD") == 0)
        MHD_set_response_options(response, MHD_RF_HTTP_VERSION_1_0_ONLY, MHD_RO_END);

    SCOPED_LOCK(&call->mutex);
    publish(call, status, response, headers);
    return call->response ? 0 : error_no_memory(err);
}

int http_write(struct http_call *call, const char *data, size_t size, struct error *err)
{
    SCOPED_LOCK(&call->mutex);
    while (call->outbox.queued.length >= OUTBOX_FULL_BYTES && !call->broken)
        wait_for_change(call);
    if (call->broken)
        return client_gone(err);
    buf_append(&call->outbox.queued, data, size);
    pthread_cond_broadcast(&call->changed);
    return buf_check(&call->outbox.queued, err);
}

/* Returns 1, or 0 at the end of the body. */
static int await_input(struct http_call *call, struct error *err)
{
    const struct buf *queued = &call->inbox.queued;
    SCOPED_LOCK(&call->mutex);
    call->wants_body = true;
    pthread_cond_broadcast(&call->changed);
    while (!queued->length && !queued->failed && !call->body_ended && !call->broken)
        wait_for_change(call);
    if (buf_check(queued, err) < 0)
        return -1;
    if (!queued->length)
        return call->body_ended ? 0 : client_gone(err);
    take_queued(call, &call->inbox);
    return 1;
}

ssize_t http_read(struct http_call *call, char *data, size_t size, struct error *err)
{
    int more = all_read(&call->inbox) ? await_input(call, err) : 1;
    return more > 0 ? read_taken(&call->inbox, data, size) : more;
}

static void on_upgrade(void *context, struct MHD_Connection *connection, void *state,
                       const char *extra, size_t extra_size, MHD_socket socket,
                       struct MHD_UpgradeResponseHandle *handle)
{
    (void)connection;
    (void)state;
    struct http_call *call = context;
    pthread_mutex_lock(&call->mutex);
    if (extra_size)
        buf_append(call->early, extra, extra_size);
    call->upgraded_fd = socket;
    pthread_cond_broadcast(&call->changed);
    while (!call->handler_done)
        wait_for_change(call);
    pthread_mutex_unlock(&call->mutex);
    call_linger(socket);
    MHD_upgrade_action(handle, MHD_UPGRADE_ACTION_CLOSE);
}

int http_switch(struct http_call *call, const char *const headers[], struct buf *early,
                struct error *err)
{
    SCOPED_LOCK(&call->mutex);
    call->early = early;
    publish(call, MHD_HTTP_SWITCHING_PROTOCOLS, MHD_create_response_for_upgrade(on_upgrade, call),
            headers);
    while (call->upgraded_fd < 0 && !call->broken)
        wait_for_change(call);
    return call->upgraded_fd < 0 ? client_gone(err) : call->upgraded_fd;
}

int http_upgrade(struct http_call *call, const char *protocol, struct error *err)
{
    cleanup_buf struct buf dropped = {0};
    return http_switch(call, (const char *const[]){"Upgrade", protocol, NULL}, &dropped, err);
}

static void set_flag(struct http_call *call, bool *flag)
{
    SCOPED_LOCK(&call->mutex);
    *flag = true;
    pthread_cond_broadcast(&call->changed);
}

static void *handler_main(void *argument)
{
    struct http_call *call = argument;
    call_handle(call);
    set_flag(call, &call->handler_done);
    return NULL;
}

void stream_start_handler(struct http_call *call)
{
    struct error err;
    call->has_thread = thread_start(&call->thread, handler_main, call, &err) == 0;
    if (!call->has_thread) {
        call_reply_error(call, &err, NULL);
        call->handler_done = true;
    }
}

bool stream_await_wish(struct http_call *call)
{
    SCOPED_LOCK(&call->mutex);
    while (!call->wants_body && !call->streaming && !call->handler_done)
        wait_for_change(call);
    return call->wants_body;
}

void stream_deliver(struct http_call *call, const char *data, size_t size)
{
    SCOPED_LOCK(&call->mutex);
    while (call->inbox.queued.length >= INBOX_FULL_BYTES && !call->handler_done)
        wait_for_change(call);
    if (call->handler_done)
        call->received += size; /* dropped */
    else
        buf_append(&call->inbox.queued, data, size);
    pthread_cond_broadcast(&call->changed);
}

void stream_await_response(struct http_call *call)
{
    set_flag(call, &call->body_ended);
    SCOPED_LOCK(&call->mutex);
    int64_t patience = is_sse(call) ? clock_now_ms() + SSE_DELAY_MS : NO_DEADLINE;
    while (!call->streaming && !call->handler_done) {
        if (clock_cond_wait(&call->changed, &call->mutex, patience))
            continue;
        patience = NO_DEADLINE;
        if (!call->events_forgone && !call->handler_failed && !call->handler_done) {
            begin_events(call);
            buf_puts(&call->outbox.queued, keepalive(call));
        }
    }
}

void stream_await_handler(struct http_call *call)
{
    if (!call->has_thread)
        return;
    set_flag(call, &call->broken);
    pthread_join(call->thread, NULL);
}

void stream_free(struct http_call *call)
{
    buf_free(&call->inbox.queued);
    buf_free(&call->inbox.taken);
    buf_free(&call->outbox.queued);
    buf_free(&call->outbox.taken);
}
