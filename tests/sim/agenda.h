/* What is yet to happen in the simulated world, in order of time. */
#pragma once

#include "sim.h"

enum happening_type {
    ARRIVAL,
    HOLDER_WAKES, /* to send a heartbeat, or at `until` to send `event` */
    MESSAGE,      /* `event` reaches the pool */
    JAIL_APPEARS,
    RESET_ENDS,
    DELETE_ENDS,
    LIST_TAKEN,
    UPSET,
};

struct happening {
    int64_t due;
    enum happening_type type;
    uint64_t generation;
    struct pool_event event;
    bool unanswered;
    uint64_t key;
    int64_t until;
    struct buf names; /* owned */
};

void agenda_add(struct sim *sim, int64_t delay_ms, struct happening happening);
/* Takes the soonest. The agenda must not be empty. */
struct happening agenda_take(struct world *world);
