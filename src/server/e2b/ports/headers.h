/* Which headers pass between a client and a sandbox's server. */
#pragma once

#include "http/relay.h"
#include "server/e2b/e2b.h"

/* A request for a port, as it will be passed on. */
struct port_request {
    struct http_call *call;
    struct e2b_target target;
    bool is_public;
    struct buf head;
    bool chunked;
    const char *upgrade; /* the protocols that the server may switch to, or NULL */
};

/* Checks the call, and fills `request`, whose head the caller frees whatever the result. */
int headers_for_server(const struct e2b *e2b, struct http_call *call, struct port_request *request,
                       struct error *err);

/* Changes values in `head`, and `out` points into it. */
void headers_for_client(const struct port_request *request, struct reply_head *head,
                        struct client_headers *out);
