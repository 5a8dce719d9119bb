/* The service's end of a connection to a server in a sandbox. Every wait also ends, with
 * ERROR_CANCELLED, when the client goes away. */
#pragma once

#include "http/server.h"
#include "wire/dial.h"

/* Set `call`, and close it whatever happens. */
struct link {
    struct http_call *call;
    struct wire_stream *stream;
    struct buf input;
    size_t taken;   /* of `input` */
    size_t granted; /* the room that `input` has been given while we send */
    bool ended;     /* the server sends no more */
};

/* A closed port is ERROR_NOT_FOUND. */
int link_open(struct link *link, struct wire_channel *channel, int port, struct error *err);
void link_close(struct link *link);
#define cleanup_link __attribute__((cleanup(link_close)))

int link_send(struct link *link, const char *data, size_t length, struct error *err);

/* Points *data at up to `most` bytes, which last until the next call, and returns how many. 0 is
 * the end. */
ssize_t link_read(struct link *link, size_t most, const char **data, int64_t deadline_ms,
                  struct error *err);

/* Appends a line, with a NUL in place of its line break. One that holds a control character, or
 * would make `out` longer than `limit`, is ERROR_INVALID. */
int link_read_line(struct link *link, struct buf *out, size_t limit, int64_t deadline_ms,
                   struct error *err);

/* Joins it to `socket` until both have had their say. `early` has been read from that already. */
int link_join(struct link *link, int socket, struct buf *early, struct error *err);

/* How long a reply's body or an upgraded connection may be silent. */
#define LINK_SILENCE_MS ((int64_t)3600 * 1000)
