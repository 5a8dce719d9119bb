/* The server and a request in progress, for the files that implement server.h. */
#pragma once

#include <microhttpd.h>
#include <pthread.h>
#include <sys/queue.h>

#include "base/log.h"
#include "http/journal.h"
#include "http/lobby.h"
#include "http/server.h"

#define NDJSON "application/x-ndjson"
#define EVENT_STREAM "text/event-stream"

struct http_server {
    struct MHD_Daemon *daemon;
    struct tls_front *tls;
    struct tls_front *outgoing; /* with a dispatcher */
    struct http_config config;
    pthread_mutex_t mutex;
    pthread_cond_t idle;
    size_t calls;
    size_t body_bytes;
    json_t *quotas; /* how many calls are counted under each name */
    LIST_HEAD(, http_call) named;
    struct journal journal;
    struct lobby lobby;
};

/* Bytes on their way between a call's two threads. The reader takes all that is queued at once, and
 * copies from it without the mutex, so neither waits for the other piece by piece. */
struct mailbox {
    struct buf queued;
    struct buf taken; /* the reader's own, as is the next */
    size_t read;
};

struct http_call {
    struct http_server *server;
    const struct http_config *config;
    const struct http_mount *mount;
    const struct http_route *route;
    const char *method, *path; /* the library's */
    char *target;
    struct MHD_Connection *connection;
    int client_fd;
    struct seat *seat; /* the connection's */
    json_t *identity;
    json_t *params; /* strings that need not be UTF-8 */
    json_t *query;
    json_t *quotas; /* the names under which it is counted */
    bool anonymous;
    void *hold;              /* the dispatcher's */
    struct forward *forward; /* if another process serves it */

    /* For the log. */
    char id[REQUEST_ID_SIZE];
    int64_t began_us;
    const char *failure_code;
    json_t *details;
    bool audited;

    /* Under the server's mutex. */
    const char *name;
    LIST_ENTRY(http_call) named;
    bool interrupted;

    struct buf body;
    size_t received; /* bytes of the body, kept or not */
    size_t counted;  /* bytes of it that count toward the server's total */
    bool refused;    /* `refusal` is the answer, once the body has gone by */
    struct error refusal;
    bool answered_early; /* before the body, which the client may still be sending */

    unsigned status;
    struct MHD_Response *response;

    /* To stream, the handler has a thread of its own, and the connection's thread does the I/O. */
    bool wants_events;
    bool has_thread;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    bool handler_done;
    bool handler_failed;
    bool broken; /* the connection has ended */

    bool wants_body;
    bool body_ended;
    struct mailbox inbox;

    bool streaming; /* `response` is there, and the handler goes on */
    bool events_begun;
    bool events_forgone;
    struct mailbox outbox;
    int upgraded_fd;
    struct buf *early; /* the handler's, for what came behind the request to upgrade */
};

/* Sets the time that the connection may be silent from now on; 0 is for ever. */
void call_set_patience(struct http_call *call, unsigned seconds);
#define CALL_PATIENCE_SECONDS 60U

/* Runs the route's handler, and sees to it that a failure is answered. */
void call_handle(struct http_call *call);

/* `allow` is the Allow header of a 405, or NULL. */
void call_reply_error(struct http_call *call, const struct error *failure, const char *allow);

/* server.c. socket_linger, for a moment. */
void call_linger(int fd);

/* server.c. Makes a TLS connection of `socket`, as tls_front_dial does. */
int call_dial_tls(struct http_call *call, int socket, const char *fingerprint, struct error *err);

bool call_has_body(const struct http_call *call);

/* roster.c, with the server's mutex held. */
void call_return_quotas(const struct http_call *call);

/* forward.c. The last two accept NULL. */
int forward_handle(struct http_call *call, struct error *err);
void forward_free(struct forward *forward);
const char *forward_peer_name(const struct forward *forward);

/* route.c. Fills call->mount, route, params and query. If only the method is wrong, `allow` gets
 * the right ones. */
int call_route(struct http_call *call, struct buf *allow, struct error *err);

/* stream.c, on the connection's thread. */
void stream_start_handler(struct http_call *call);
/* Returns true if the handler wants the body, and false if it has answered without. */
bool stream_await_wish(struct http_call *call);
/* Waits while the handler is behind. */
void stream_deliver(struct http_call *call, const char *data, size_t size);
/* Ends the body, and returns when call->response is there. */
void stream_await_response(struct http_call *call);
void stream_await_handler(struct http_call *call);
void stream_free(struct http_call *call);
