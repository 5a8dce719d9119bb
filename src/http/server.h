/* The HTTP server: a table of routes, and handlers that block. Each connection has a thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/json.h"

struct http_server;
struct http_call;

enum http_access {
    HTTP_PUBLIC,
    HTTP_KEY,
    HTTP_ADMIN,
};

/* A handler replies, or returns -1 and has its error sent. */
typedef int http_handler(void *context, struct http_call *call, struct error *err);

struct http_route {
    const char *method;
    const char *path;
    enum http_access access;
    http_handler *handle;
    bool has_events; /* may answer with events, if the client accepts them */
};

struct http_config {
    const struct http_route *routes; /* ends with a NULL method */
    void *context;                   /* for the handlers and `authorize` */
    /* Called before any of the body is read. `key` is NULL if the request has none. */
    int (*authorize)(void *context, const char *key, enum http_access access, struct error *err);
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

/* The body as a JSON object, which the caller owns. */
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
