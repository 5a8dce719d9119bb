/* The HTTP server: a table of routes, and handlers that block. Each connection has a thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/json.h"

struct http_server;
struct http_call;

enum http_access {
    HTTP_PUBLIC,
    HTTP_KEY,
    HTTP_RUN,
    HTTP_ADMIN,
};

enum http_style {
    HTTP_PLAIN,   /* the body is read first, and the reply is sent whole */
    HTTP_EVENTS,  /* the same, but it answers with events if the client accepts them */
    HTTP_STREAMS, /* the handler reads the body itself, and may send its reply in pieces */
};

/* A handler replies, or returns -1 and has its error sent. */
typedef int http_handler(void *context, struct http_call *call, struct error *err);

struct http_route {
    const char *method;
    const char *path; /* "{name}" stands for one segment, and a last "{name*}" for the rest */
    enum http_access access;
    http_handler *handle;
    enum http_style style;
};

struct http_config {
    const struct http_route *routes; /* ends with a NULL method */
    void *context;                   /* for the handlers and `authorize` */
    /* Called before any of the body is read. `key` is NULL if the request has none. The call
     * takes *identity, and gives it to the handler. */
    int (*authorize)(void *context, const struct http_call *call, const char *key,
                     enum http_access access, json_t **identity, struct error *err);
    size_t body_max_bytes;
    unsigned max_connections;
};

/* Takes `listener`, also on failure. */
int http_server_start(int listener, const struct http_config *config, struct http_server **out,
                      struct error *err);
/* Returns false if calls are still in progress at the deadline. */
bool http_server_await_idle(struct http_server *server, int64_t deadline_ms);
/* Waits for running handlers. Accepts NULL. */
void http_server_stop(struct http_server *server);

/* The rest is for a handler, on its own call. */

const char *http_header(const struct http_call *call, const char *name);

const json_t *http_identity(const struct http_call *call);

/* A part of the path, or of the query, decoded. The second is NULL if it was not given. */
const char *http_param(const struct http_call *call, const char *name);
const char *http_query(const struct http_call *call, const char *name);

/* The body as a JSON object, which the caller owns. No body at all is an empty object. */
int http_body_json(struct http_call *call, json_t **out, struct error *err);

/* For poll: reports POLLRDHUP when the client has gone, or has stopped sending to interrupt us. */
int http_client_fd(const struct http_call *call);

/* Takes the buffer's contents. */
int http_reply(struct http_call *call, unsigned status, const char *type, struct buf *body,
               struct error *err);
int http_reply_json(struct http_call *call, unsigned status, const json_t *body, struct error *err);

/* Events are lines of JSON, each with a "type". The server adds "keepalive" in quiet spells. If
 * the handler fails after they have begun, its error goes out as the "done" event. */
bool http_wants_events(const struct http_call *call);
void http_events_begin(struct http_call *call);
/* Begins them if need be, and takes the reference. It never waits for the client, so a handler
 * must bound what it sends. */
void http_event(struct http_call *call, json_t *event);

/* For HTTP_STREAMS. These wait for the client, and fail with ERROR_CANCELLED if it goes away. */

/* Returns the number of bytes, or 0 at the end of the body. */
ssize_t http_read(struct http_call *call, char *data, size_t size, struct error *err);

/* Starts a 200 of `length` bytes, with one more header. If the handler fails after this, the
 * connection is cut, so that the client cannot take a part for the whole. */
int http_body_begin(struct http_call *call, int64_t length, const char *header, const char *value,
                    struct error *err);
int http_write(struct http_call *call, const char *data, size_t size, struct error *err);

/* Answers 101, and returns the socket, which does not block and is closed when the handler ends. */
int http_upgrade(struct http_call *call, const char *protocol, struct error *err);
