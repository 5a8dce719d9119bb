/* A request in progress, for the files of the server. */
#pragma once

#include <microhttpd.h>
#include <pthread.h>

#include "http/server.h"

#define NDJSON "application/x-ndjson"

struct http_call {
    const struct http_config *config;
    const struct http_route *route;
    struct MHD_Connection *connection;
    int client_fd;

    struct buf body;
    size_t received; /* bytes of the body, kept or not */
    size_t counted;  /* bytes of it that count toward the server's total */
    bool refused;    /* `refusal` is the answer, once the body has gone by */
    struct error refusal;
    bool answered_early; /* before the body, which the client may still be sending */

    unsigned status;
    struct MHD_Response *response;

    /* With events the handler has a thread of its own, and the connection's thread sends. */
    bool wants_events;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    bool events_begun;
    bool handler_done;
    struct buf events;
    size_t events_sent;
};

/* Runs the route's handler, and sees to it that a failure is answered. */
void call_handle(struct http_call *call);

/* `allow` is the Allow header of a 405, or NULL. */
void call_reply_error(struct http_call *call, const struct error *failure, const char *allow);

/* Runs the handler on its own thread, and returns when call->response is there. */
void events_start_handler(struct http_call *call);
void events_await_handler(struct http_call *call);
