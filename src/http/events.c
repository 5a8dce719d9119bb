/* Event streams. The handler appends on its own thread, and the connection's thread sends, so a
 * client that reads slowly holds up no worker. */
#include <string.h>

#include "base/clock.h"
#include "base/thread.h"
#include "base/util.h"
#include "http/call.h"

#define KEEPALIVE_MS 10000
#define BLOCK_BYTES (32 * KIB)

bool http_wants_events(const struct http_call *call)
{
    return call->wants_events;
}

void http_events_begin(struct http_call *call)
{
    SCOPED_LOCK(&call->mutex);
    call->events_begun = true;
    pthread_cond_signal(&call->changed);
}

void http_event(struct http_call *call, json_t *event)
{
    SCOPED_LOCK(&call->mutex);
    call->events_begun = true;
    json_append(&call->events, event);
    buf_puts(&call->events, "\n");
    json_decref(event);
    pthread_cond_signal(&call->changed);
}

static ssize_t next_block(void *context, uint64_t position, char *block, size_t size)
{
    (void)position;
    struct http_call *call = context;
    struct buf *events = &call->events;
    int64_t quiet_until = clock_now_ms() + KEEPALIVE_MS;

    SCOPED_LOCK(&call->mutex);
    while (!events->length && !events->failed && !call->handler_done)
        if (!clock_cond_wait(&call->changed, &call->mutex, quiet_until) && !call->handler_done)
            buf_puts(events, "{\"type\":\"keepalive\"}\n");
    if (events->failed)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    if (!events->length)
        return MHD_CONTENT_READER_END_OF_STREAM;

    size_t length = MIN(size, events->length - call->events_sent);
    memcpy(block, events->data + call->events_sent, length);
    call->events_sent += length;
    if (call->events_sent == events->length) {
        buf_truncate(events, 0);
        call->events_sent = 0;
    }
    return (ssize_t)length;
}

static void *handler_main(void *argument)
{
    struct http_call *call = argument;
    call_handle(call);
    SCOPED_LOCK(&call->mutex);
    call->handler_done = true;
    pthread_cond_signal(&call->changed);
    return NULL;
}

void events_start_handler(struct http_call *call)
{
    struct error err;
    call->wants_events = true;
    if (thread_start(&call->thread, handler_main, call, &err) < 0) {
        call->wants_events = false;
        call_reply_error(call, &err, NULL);
        return;
    }

    SCOPED_LOCK(&call->mutex);
    while (!call->events_begun && !call->handler_done)
        pthread_cond_wait(&call->changed, &call->mutex);
    if (!call->events_begun)
        return;
    call->status = 200;
    call->response =
        MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, BLOCK_BYTES, next_block, call, NULL);
    if (call->response) {
        MHD_add_response_header(call->response, "Content-Type", NDJSON);
        MHD_add_response_header(call->response, "Cache-Control", "no-store");
        /* Or nginx would hold the events back until the end. */
        MHD_add_response_header(call->response, "X-Accel-Buffering", "no");
    }
}

void events_await_handler(struct http_call *call)
{
    if (call->wants_events)
        pthread_join(call->thread, NULL);
}
