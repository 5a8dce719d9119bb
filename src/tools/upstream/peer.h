/* Speaking MCP to one server, in any revision and over either transport. One thread at a time may
 * connect or disconnect, and any may make requests meanwhile.
 *
 * Errors speak of the server as "it". Their kinds:
 *     ERROR_GONE          it did not act on the request, and the peer must connect again
 *     ERROR_UNAUTHORIZED  it answered 401
 *     ERROR_INVALID       it answered with an error
 *     ERROR_CANCELLED     the caller left; ERROR_UNAVAILABLE, the service is stopping
 * After any other, nobody knows whether it acted. */
#pragma once

#include <stdatomic.h>

#include "tools/scope.h"
#include "tools/upstream/launcher.h"

#define PEER_MESSAGE_MAX_BYTES ((size_t)64 * 1024 * 1024)

/* Set the first four, zero the rest, and call peer_init. */
struct peer {
    const struct server_config *config;
    struct launcher *launcher;
    size_t number; /* for the launcher */
    int stop_fd;   /* readable once the service is stopping */

    atomic_bool ready;        /* connected, and not lost since */
    atomic_bool list_changed; /* set when the server says so */

    /* Private. */
    const struct transport *transport;
    void *state;                  /* the transport's */
    const char *_Atomic revision; /* NULL until one is agreed */
    _Atomic int64_t last_id;
};

int peer_init(struct peer *peer, struct error *err);
void peer_free(struct peer *peer);

/* Starts the server afresh, if it is ours to start, and agrees on a revision. */
int peer_connect(struct peer *peer, int64_t deadline_ms, struct error *err);
/* Fails the requests that depend on the connection. */
void peer_disconnect(struct peer *peer);

struct request {
    const char *method;
    json_t *params;       /* an object, to which _meta is added; NULL only in a notification */
    const json_t *schema; /* of the tool that is called, or NULL */
    int64_t deadline_ms;
    const struct tool_scope *scope; /* may cancel it, and hears its progress; or NULL */
};

/* Replaces `result` with the JSON text of an object. A request that is given up is cancelled. */
int peer_request(struct peer *peer, const struct request *request, struct buf *result,
                 struct error *err);

/* Fails if the service is stopping, the scope's caller has left or the deadline has passed. */
int peer_check_patience(const struct peer *peer, const struct tool_scope *scope,
                        int64_t deadline_ms, struct error *err);

bool header_name_is_valid(const char *name);
