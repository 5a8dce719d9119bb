/* Having another process of this service answer a call, whatever its face and style. The peer gets
 * the request as it came, Host and credentials included, and sees a half-close or a disconnect as
 * the client made it. A request is sent once, and never again. */
#pragma once

#include "http/server.h"

/* How often a call may be passed on. More than once happens only while its subject is moving. */
#define FORWARD_MAX_HOPS 4

struct http_peer {
    const char *address;     /* HOST:PORT */
    const char *fingerprint; /* of its certificate, or "" for plain HTTP */
    /* A key that only this process knows, and the one to send in its place. Both are borrowed until
     * the call ends. */
    const char *own_key, *shared_key;
    /* Asked a few times a second, with a copy of `name`. If it fails, so does the call. */
    int (*check)(void *context, const char *name, struct error *err);
    void *context;
    const char *name;
};

/* For a dispatcher. Connects, and sends nothing yet. ERROR_GONE means that nothing listens there.
 */
int http_forward_to(struct http_call *call, const struct http_peer *peer, struct error *err);
