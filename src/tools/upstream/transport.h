/* What peer.c and its two transports share. */
#pragma once

#include "base/json_scan.h"
#include "tools/mcp_wire.h"
#include "tools/upstream/peer.h"

/* One message of ours and, if it is a request, the response. */
struct exchange {
    struct request request;
    int64_t id;     /* 0 if nothing answers it */
    bool handshake; /* it may be sent before the peer is ready */
    struct buf text;

    bool answered;
    bool refused;       /* `outcome` is an error, and not a result */
    struct buf outcome; /* JSON text */
};

void exchange_free(struct exchange *exchange);
#define cleanup_exchange __attribute__((cleanup(exchange_free)))

struct transport {
    int (*init)(struct peer *peer, struct error *err);
    void (*free)(struct peer *peer);
    int (*open)(struct peer *peer, struct error *err);
    void (*close)(struct peer *peer);
    /* Sends it, and waits for the response if it has an id. */
    int (*exchange)(struct peer *peer, struct exchange *exchange, struct error *err);
};

extern const struct transport stdio_transport, http_transport;

bool peer_is_stateless(const struct peer *peer);

enum rpc_kind {
    RPC_IGNORED, /* junk, or nothing that concerns us */
    RPC_RESULT,
    RPC_ERROR,
    RPC_PROGRESS,
    RPC_LIST_CHANGED,
    RPC_REQUEST,
};

/* A server's message. It borrows from the text. */
struct rpc_message {
    enum rpc_kind kind;
    int64_t request; /* the id of ours that it is about, or 0 */
    struct span id, method;
    struct span body; /* the result, the error or the params */
};

struct rpc_message rpc_parse(struct span text);
/* Keeps a result or an error as the exchange's outcome. */
void rpc_settle(const struct rpc_message *message, struct exchange *exchange);
/* Appends our response to a server's request. */
void rpc_answer(const struct rpc_message *message, struct buf *out);
void rpc_report_progress(const struct peer *peer, struct span params,
                         const struct tool_scope *scope);

/* 0 unless the value is a number. */
double span_number(struct span value);

/* Appends a server's words for an error: masked, then cut to their start or their end. */
enum quoted_part {
    QUOTE_START,
    QUOTE_END
};
void peer_quote(const struct peer *peer, struct span words, enum quoted_part part, struct buf *out);

/* Appends "Name: value" for each header in which the stateless revision repeats a request. */
void headers_mirror(const struct request *request, json_t *headers);
