/* The guest's side of its door (wire/door.h): one channel at a time, for as long as it lives.
 *
 * A knock that is admitted ends the channel before it, whose streams end as if the service had
 * closed them: a cell is interrupted, and commands, kernels and files stay. The new channel is
 * greeted when their operations have returned, or after DOOR_HANDOVER_MS. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "wire/channel.h"
#include "wire/door.h"

#define DOOR_HANDOVER_MS 15000

/* Connections that have yet to knock. One more displaces the oldest from whichever address has the
 * most of them, so strangers cannot keep a replica out. */
#define DOOR_MAX_WAITING 32
#define DOOR_KNOCK_PATIENCE_MS 10000

struct door {
    /* A listening TCP socket; or with `passed`, a packet socket on which each connection comes as a
     * descriptor beside one byte. */
    int entrance;
    bool passed;
    struct door_verifier verifier;
    _Atomic uint64_t fence; /* the highest so far; other threads may read it */
};

/* `on_stream` is as for wire_serve. It returns only when the entrance has failed or was closed by
 * its peer, and the process must then exit. Once in a process. */
int door_serve(struct door *door, void (*on_stream)(void *context, struct wire_stream *stream),
               void *context, struct error *err);
