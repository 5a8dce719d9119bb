/* The egress operation: a connection from the sandbox to the service's proxy. Only the service
 * opens streams, so it keeps one waiting for the next connection.
 *
 *   egress  > EGRESS {}
 *           < EVENT {} at once: from now on, connections wait for the service
 *           < EVENT {} when one has come
 *           <> DATA ..., END, as in dial.h
 *           < DONE {}
 *
 * In place of a reply the service may send FAILED. The guest then answers the client, and tells the
 * cell that is running in a notice, since few clients show what a proxy says. A guest that no
 * service has offered a stream refuses every connection in that way by itself. */
#pragma once

#include "wire/messages.h"

/* On the sandbox's loopback. */
#define EGRESS_PORT 49901
#define EGRESS_URL "http://127.0.0.1:49901"

/* How long either end waits for the other's part in that. */
#define EGRESS_PATIENCE_MS 10000
