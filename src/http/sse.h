/* Reading a text/event-stream, in whatever pieces it arrives. No I/O. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

/* Set `limit`, and zero the rest. */
struct sse_reader {
    size_t limit;       /* bytes of one event; more is ERROR_TOO_LARGE */
    struct buf last_id; /* as of the last whole event, for Last-Event-ID */
    int64_t retry_ms;   /* 0 until the stream names one */

    /* Private. */
    struct buf line, type, data, id;
    bool after_cr, started, has_data;
};

void sse_reader_free(struct sse_reader *reader);
#define cleanup_sse_reader __attribute__((cleanup(sse_reader_free)))

/* `type` is "message" unless the event names another. Returning -1 ends sse_feed with that error.
 */
typedef int sse_handler(void *context, const char *type, const struct buf *data, struct error *err);

/* Calls the handler for each event that these bytes complete. */
int sse_feed(struct sse_reader *reader, const char *bytes, size_t length, sse_handler *handle,
             void *context, struct error *err);

/* Forgets an unfinished event, before reading on from a new connection. */
void sse_restart(struct sse_reader *reader);
