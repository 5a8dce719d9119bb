/* The sandbox's end of the way out (wire/egress.h). Any thread may call. */
#pragma once

#include <pthread.h>

#include "wire/egress.h"

#define EGRESS_REFUSALS_KEPT 4

struct egress_port {
    int listener;
    int offered_fd; /* readable while there is an `offer` */

    pthread_mutex_t mutex;
    pthread_cond_t taken;
    int offer;   /* a connection that waits for a stream, or -1 */
    bool served; /* some service has offered a stream */
    uint64_t refusal_count;
    char *refusals[EGRESS_REFUSALS_KEPT]; /* the latest, in a ring */
};

/* Listens, on a thread of its own. Without a loopback there is no way out, and no error. */
int egress_listen(struct egress_port *port, struct error *err);

/* Where the refusals stand now, for egress_tell. */
uint64_t egress_mark(struct egress_port *port);
/* Sends a notice for each different one of the latest since `mark`. */
void egress_tell(struct egress_port *port, uint64_t mark, struct wire_stream *stream);
