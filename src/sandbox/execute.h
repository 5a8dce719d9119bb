/* Having a guest run one cell, and turning what it says into the API's reply. */
#pragma once

#include "sandbox/request.h"
#include "wire/channel.h"

/* Who is waiting for the result. */
struct caller {
    const char *owner; /* of sessions and sandboxes: the hash of the account and the member */
    bool names_member; /* if not, only the pool as a whole bounds it */
    /* That a new sandbox is to have, and one that exists must have. NULL for no preference. */
    const char *template;
    int cancel_fd; /* POLLRDHUP on it interrupts the code; or -1 */

    /* If set, output and results go here as they come, and not into the reply. It takes the
     * reference. A NULL event says only that the code is about to start.
     *
     * A cell in a context also has the events `accepted`, `started` {execution_count} and `notice`
     * {text}. */
    void (*on_event)(void *context, json_t *event);
    /* If set, it is called before each wait for the guest, and returns when to call it again. */
    int64_t (*on_wait)(void *context);
    void *context;
};

/* Succeeds whenever the code was run, however it ended. After a failure the outcome is unknown and
 * the worker is not to be trusted. The caller owns *reply. */
int sandbox_execute(struct wire_channel *channel, const struct run_request *request,
                    const struct caller *caller, json_t **reply, struct error *err);
