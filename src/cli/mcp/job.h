/* One message from the client, and what its thread needs to serve it. */
#pragma once

#include "cli/connection.h"
#include "cli/mcp/lines.h"
#include "cli/mcp/message.h"

struct job {
    struct message message;
    const char *session;
    const struct connection *connection; /* to borrow */
    struct buf *revision;                /* written only by `initialize`, which runs alone */
    struct line_writer *output;          /* for notifications */
    _Atomic bool cancelled;

    struct buf reply;
    bool unsent; /* it failed, and certainly did not reach the service */
};

/* Serves the message at the service, and leaves the response to a request in `reply`. */
int job_forward(struct job *job, struct error *err);
