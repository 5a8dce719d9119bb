/* The HTTP server: a table of routes, and handlers that block. Each connection has a thread. */
#pragma once

#include <openssl/types.h>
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
    HTTP_PLAIN,  /* the body is read first, and the reply is sent whole */
    HTTP_EVENTS, /* the same, but it answers with events if the client accepts them */
    HTTP_SSE,    /* the same, with server-sent events, which begin unasked if the handler is slow */
    HTTP_STREAMS, /* the handler reads the body itself, and may send its reply in pieces */
};

/* A handler replies, or returns -1 and has its error sent. */
typedef int http_handler(void *context, struct http_call *call, struct error *err);

struct http_route {
    const char *method; /* "*" for any */
    const char *path;   /* "{name}" stands for one segment, and a last "{name*}" for the rest */
    enum http_access access;
    http_handler *handle;
    enum http_style style;
};

/* One protocol on the shared port: its routes, credentials and form of errors. */
struct http_face {
    /* Whether the request is this face's, by its head. NULL takes every request. */
    bool (*claims)(void *context, const struct http_call *call);
    const struct http_route *routes; /* ends with a NULL method */
    /* Called before any of the body is read, unless the route is public. The call takes *identity,
     * and gives it to the handler. */
    int (*authorize)(void *context, const struct http_call *call, enum http_access access,
                     json_t **identity, struct error *err);
    /* Replies with a failure, whose usual status is `status`. NULL gives the native form. */
    void (*refuse)(struct http_call *call, unsigned status, const struct error *failure);
    /* If set, it may call http_reply_header for each reply, streams and refusals too. */
    void (*add_headers)(void *context, struct http_call *call);
    /* If set, it appends the name of what the call is about, if that lives in one process only. It
     * is called after `authorize`, and unless the route streams, with the body. */
    void (*subject)(void *context, const struct http_call *call, struct buf *subject);
    /* If set, whether a call that is forwarded counts as http_admit_anonymous says. */
    bool (*is_anonymous)(const struct http_call *call);
};

struct http_mount {
    const struct http_face *face;
    void *context; /* for the face's functions and handlers */
};

/* Decides which process serves a call that has a subject. */
struct http_dispatcher {
    /* Returns 1 if it is this one, and 0 after http_forward_to. `release` gets *hold, if that is
     * set, when the call has ended. */
    int (*dispatch)(void *context, struct http_call *call, const char *subject, void **hold,
                    struct error *err);
    void (*release)(void *hold);
    void *context;
};

struct http_config {
    /* Borrowed. The first face that claims a request gets it, and the last claims all. */
    const struct http_mount *mounts;
    size_t body_max_bytes;
    unsigned max_connections;
    const struct http_dispatcher *dispatcher; /* borrowed, or NULL */
    /* If set, the action that the call's audit line names, or NULL for no such line. */
    const char *(*name_action)(const struct http_call *call, const struct http_route *route);
    bool quiet; /* Calls that succeed are logged only at the debug level. */
};

/* Takes `listener`, also on failure. */
int http_server_start(int listener, const struct http_config *config, struct http_server **out,
                      struct error *err);
/* Also answers on `listener`, with TLS. Takes it likewise, and borrows the certificate. */
int http_server_add_tls(struct http_server *server, int listener, SSL_CTX *certificate,
                        struct error *err);
/* Returns false if calls are still in progress at the deadline. */
bool http_server_await_idle(struct http_server *server, int64_t deadline_ms);
/* Waits for running handlers. Accepts NULL. */
void http_server_stop(struct http_server *server);

/* The rest is for a handler, on its own call. */

const char *http_method(const struct http_call *call);
/* As they were sent: the path, and the path with its query. */
const char *http_path(const struct http_call *call);
const char *http_target(const struct http_call *call);

const char *http_header(const struct http_call *call, const char *name);
/* Calls `visit` for each header in turn, until it fails. */
typedef int http_header_visitor(void *context, const char *name, const char *value,
                                struct error *err);
int http_each_header(const struct http_call *call, http_header_visitor *visit, void *context,
                     struct error *err);
/* The key in "Authorization: Bearer", or NULL. */
const char *http_bearer(const struct http_call *call);

const json_t *http_identity(const struct http_call *call);

/* A part of the path, or of the query, decoded. The second is NULL if it was not given. */
const char *http_param(const struct http_call *call, const char *name);
const char *http_query(const struct http_call *call, const char *name);

/* Not for HTTP_STREAMS. */
const struct buf *http_body(const struct http_call *call);
/* The body as a JSON object, which the caller owns. No body at all is an empty object. */
int http_body_json(struct http_call *call, json_t **out, struct error *err);

/* For poll: reports POLLRDHUP when the client has gone, or has stopped sending to interrupt us. */
int http_client_fd(const struct http_call *call);

/* Adds the object's fields to the call's audit line, and takes the reference. The server writes
 * that line, with who, from where and the outcome. With an "action" there is one whatever the
 * route. Make values from outside text with log_text. */
void http_audit(struct http_call *call, json_t *details);

unsigned http_status_of(const struct error *failure);

/* Counts the call under `name` until its reply has gone out, unless `limit` calls are counted there
 * already. */
bool http_take_quota(struct http_call *call, const char *name, unsigned limit);
/* For a call that has shown no credential. Such calls get half of the server's connections at most,
 * and more are ERROR_BUSY. */
int http_admit_anonymous(struct http_call *call, struct error *err);

/* While a call bears a name, which is borrowed, another can end it as its client would: by shutting
 * the reading side of its socket. Dropping the name tells whether that has happened. */
void http_name_call(struct http_call *call, const char *name);
bool http_drop_name(struct http_call *call);
void http_interrupt_named(struct http_call *call, const char *name);

/* Takes the buffer's contents. */
int http_reply(struct http_call *call, unsigned status, const char *type, struct buf *body,
               struct error *err);
int http_reply_json(struct http_call *call, unsigned status, const json_t *body, struct error *err);

int http_reply_empty(struct http_call *call, unsigned status, struct error *err);
/* Adds to one of those replies. */
void http_reply_header(struct http_call *call, const char *name, const char *value);

/* Events are lines of JSON, each with a "type". The server adds "keepalive" in quiet spells. If
 * the handler fails after they have begun, its error goes out as the "done" event. */
bool http_wants_events(const struct http_call *call);
void http_events_begin(struct http_call *call);
/* Begins them if need be, and takes the reference. It never waits for the client, so a handler
 * must bound what it sends, or call the next function. */
void http_event(struct http_call *call, json_t *event);
/* Waits while the client is far behind, unless it has gone or interrupts, or the deadline comes. */
void http_events_await_client(struct http_call *call, int64_t deadline_ms);

/* For HTTP_SSE, whose keepalive is a comment, and where a failure after events have begun cuts the
 * connection. The first is http_event for one line of text. */
void http_event_text(struct http_call *call, const struct buf *line);
/* The bytes of events that wait behind those which are being sent. */
size_t http_events_backlog(struct http_call *call);
/* Must precede a whole reply. Returns false if it is too late for one. */
bool http_events_forgo(struct http_call *call);

/* For HTTP_STREAMS. These wait for the client, and fail with ERROR_CANCELLED if it goes away. */

/* Returns the number of bytes, or 0 at the end of the body. */
ssize_t http_read(struct http_call *call, char *data, size_t size, struct error *err);

/* Starts a reply of `length` bytes, or with -1 of as many as the handler writes. `headers` are
 * names and values in turn, ended by NULL. If the handler fails after this, the connection is cut,
 * so that the client cannot take a part for the whole. */
int http_body_begin(struct http_call *call, unsigned status, int64_t length,
                    const char *const headers[], struct error *err);
int http_write(struct http_call *call, const char *data, size_t size, struct error *err);

/* Answers 101, and returns the socket, which does not block and is closed when the handler ends. */
int http_upgrade(struct http_call *call, const char *protocol, struct error *err);
/* The same with `headers` as above, Upgrade among them. `early` gets what the client has sent
 * behind its request. */
int http_switch(struct http_call *call, const char *const headers[], struct buf *early,
                struct error *err);
