/* What the files of the proxy share. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "egress/egress.h"
#include "egress/policy.h"
#include "egress/request.h"
#include "http/relay.h"
#include "wire/egress.h"

enum outcome {
    OUTCOME_ALLOWED,
    OUTCOME_REFUSED,
    OUTCOME_MALFORMED,
    OUTCOME_LIMITED,
    OUTCOME_UNREACHABLE,
    OUTCOME_COUNT,
};

struct log_budget {
    _Atomic int64_t minute, lines;
};

struct egress {
    const struct settings *settings;
    struct buf rules; /* the operator's */

    _Atomic int64_t open;
    _Atomic int64_t outcomes[OUTCOME_COUNT];
    _Atomic int64_t bytes_sent, bytes_received; /* of connections that have ended */
    struct log_budget log;
};

struct outlet {
    struct egress *egress;
    struct wire_channel *channel;
    const char *sandbox_id;
    pthread_t acceptor;
    struct log_budget log;

    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct terms terms;
    bool shut;                   /* its terms could not be read */
    struct wire_stream *waiting; /* for the next connection */
    LIST_HEAD(, connection) connections;
    int64_t count;
    bool closing;
};

/* One of a connection's two ends, as a source of lines and bytes. */
struct end {
    struct link link;
    struct connection *connection;
};

struct connection {
    struct outlet *outlet;
    struct wire_stream *stream;
    int cut_fd; /* readable once it has been cut */
    struct end client, server;
    bool replying; /* so it is too late for a reply of our own */

    /* Written under the outlet's mutex. With a socket, the rest is what was judged. */
    LIST_ENTRY(connection) entry;
    int socket;
    struct target target;
    struct address address;
    bool is_own;
    bool cut;
};

/* egress.c: counts a connection that was not let through, and logs it within bounds. */
void outlet_report(struct outlet *outlet, enum outcome outcome, const struct error *why);

/* outlet.c, with the mutex held. `address` may be NULL. */
int outlet_judge(const struct outlet *outlet, const struct target *target,
                 const struct address *address, bool is_own, struct error *err);

/* connection.c */
void connection_serve(struct connection *connection);
/* Tells the client in a reply, and the guest in a notice. */
void connection_refuse(struct wire_stream *stream, const struct error *why);
/* When a wait that begins now has been silent for too long. */
int64_t connection_deadline(const struct connection *connection);

/* reach.c: judges the target, and sets `socket` to one of its addresses that is allowed. */
int connection_reach(struct connection *connection, const struct target *target, struct error *err);

/* forward.c */
extern const struct link_carrier client_carrier, server_carrier;
/* Passes one request on, and its reply back. */
int connection_forward(struct connection *connection, const struct proxy_request *request,
                       struct error *err);
