/* What the files of the Valkey store share. */
#pragma once

#include "pool/shared/courier.h"
#include "pool/shared/swap.h"

struct parcel {
    struct pool_event event;
    struct error *err; /* of a caller that waits and owns the parcel; NULL for a posted one */
    int result;
    bool done;
    STAILQ_ENTRY(parcel) entry;
};

STAILQ_HEAD(parcel_list, parcel);

/* What the courier takes along for one round. */
struct batch {
    struct parcel_list parcels;
    bool announce; /* this replica's settings are due to be published */
    bool draining;
    bool goodbye;
    struct error create_error, list_error; /* for parcels that report a failure */
};

struct courier {
    struct pool *pool;
    uint64_t id;
    bool solitary; /* its controller is its own */
    pthread_t thread;
    bool thread_started;
    struct valkey_subscription *subscription;

    /* Under the pool's mutex. */
    pthread_cond_t wake;
    pthread_cond_t round_ended;
    struct parcel_list parcels;
    uint64_t rounds_begun, rounds_ended;
    bool nudged;    /* the state is to be read */
    bool follow_up; /* the same, though the present round has taken the nudge */
    bool stopping;
    bool down;
    struct error why_down; /* ERROR_CONFLICT for a rival */
    int64_t heard_ms;      /* when the last round that renewed our presence began */
    struct error create_error, list_error;

    /* The courier's own. The machine of the latest state seen is the pool's, which only the
     * courier changes, and so may read without the mutex. */
    struct swap swap;
    struct shared_notes notes;
    struct buf refusals;
    bool has_seen;    /* any state, ever */
    bool discredited; /* the key holds nothing, or nothing to believe */
    bool had_state;   /* it held something, then or earlier */
    int64_t started;  /* on Valkey's clock */
    uint64_t last_stamp_seen;
    struct shared_state draft;
    struct buf bytes, wake_list, strays, index;
};

/* round.c, not locked. Applies the batch, or with nothing in it reads the state. Returns whether
 * it renewed our presence. */
int round_run(struct courier *courier, struct batch *batch, struct error *err);

/* courier.c, not locked. Waits for a wake-up. */
void courier_pause(struct courier *courier, int64_t at_most_ms);

/* news.c, locked */
/* Makes the draft the latest state seen. */
void news_adopt(struct courier *courier);
/* Does what that state asks of this replica, and has not been done. */
void news_act(struct courier *courier);
/* Refuses the callers that wait, and gives up their tickets. */
void news_of_outage(struct courier *courier);

/* trust.c */
enum verdict {
    VERDICT_STEP,    /* go on with the state */
    VERDICT_REBUILD, /* begin a new one */
    VERDICT_VOUCH,   /* write the draft as it is now, and look again */
};

/* Whether the draft, just read, is older than what this replica has seen. */
bool trust_went_back(const struct courier *courier);
/* Judges the draft, a copy of the latest state seen. Fails while it can be neither used nor
 * replaced. */
int trust_judge(struct courier *courier, int64_t now_ms, struct error *err);
