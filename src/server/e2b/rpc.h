/* Serving one of the daemon's Connect methods, on a running sandbox. */
#pragma once

#include "server/e2b/e2b.h"

struct rpc {
    struct http_call *call;
    const struct settings *settings;
    struct stay stay;
    bool root;           /* the user that the call names */
    int64_t timeout_ms;  /* Connect-Timeout-Ms, or 0 */
    int64_t deadline_ms; /* when that runs out, or NO_DEADLINE */

    /* Private. */
    struct buf input;
    bool begun;
    int64_t keepalive_ms, spoke_ms;
};

/* For an HTTP_PLAIN route. *reply may be left NULL for an empty message. */
typedef int rpc_unary(struct rpc *rpc, json_t *request, json_t **reply, struct error *err);
int rpc_serve_unary(const struct e2b *e2b, struct http_call *call, rpc_unary *method,
                    struct error *err);

/* For an HTTP_STREAMS route. The method reads its request with rpc_receive before it sends. How it
 * returns goes out as the stream's end; but if the sandbox has stopped, the connection is cut. */
typedef int rpc_streaming(struct rpc *rpc, struct error *err);
int rpc_serve_stream(const struct e2b *e2b, struct http_call *call, rpc_streaming *method,
                     struct error *err);

/* Returns 1 with the next message, which the caller owns, or 0 at the request's end. */
int rpc_receive(struct rpc *rpc, json_t **message, struct error *err);
/* The only message of a request. */
int rpc_receive_one(struct rpc *rpc, json_t **message, struct error *err);

/* Takes the reference, and waits for a slow client. */
int rpc_send(struct rpc *rpc, json_t *message, struct error *err);

/* Returns 1 when a message has begun to arrive on `stream`, or it has ended; and 0 when a keepalive
 * is due. ERROR_CANCELLED if the client has gone, ERROR_TIMEOUT at the call's deadline. */
int rpc_await(struct rpc *rpc, struct wire_stream *stream, struct error *err);

/* A `refuse` in Connect's form, unary or streaming as the request is. */
void rpc_refuse(struct http_call *call, unsigned status, const struct error *failure);
