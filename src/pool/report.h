/* The pool at one moment, and what follows from it: its status, its metrics, the ceiling that
 * demand calls for, and a diagnosis. Taking a report is quick; the rest needs no lock. */
#pragma once

#include "pool/meter.h"

/* The states that users see. */
enum shown_state {
    SHOWN_IDLE,
    SHOWN_LEASED,
    SHOWN_PARKED,
    SHOWN_RESETTING,
    SHOWN_CREATING,
    SHOWN_RETIRING,
    SHOWN_COUNT,
};

extern const char *const shown_state_names[SHOWN_COUNT];
extern const char *const eviction_names[EVICTION_COUNT]; /* NULL for EVICTION_NONE */
extern const char *const obstacle_names[OBSTACLE_COUNT];

struct report {
    int64_t now_ms;
    struct pool_policy policy;
    int64_t allocated;
    int64_t workers[SHOWN_COUNT];
    int64_t queued;
    int64_t undeletable;
    int64_t busiest_member_leases;
    bool others_wait; /* callers other than that member wait at the ceiling */
    bool creates_failing;
    bool inventory_failed;
    struct meter meter;

    /* report_take leaves these empty, for the store to fill. */
    struct error create_error;
    struct error reset_error;
    struct error list_error;
};

void report_take(struct report *report, const struct pool_machine *m, const struct meter *meter,
                 int64_t now_ms);

/* NULL without memory. */
json_t *report_to_json(const struct report *report);
void report_metrics(const struct report *report, struct buf *out);

struct sizing {
    int64_t peak_arrivals; /* per second */
    int64_t demand;        /* that, times the 95th percentile of an execution */
    int64_t headroom;
    int64_t ceiling;
};

struct sizing report_sizing(const struct report *report);

struct symptom {
    const char *code;
    const char *remedy;
    /* Says whether it applies, and if so appends what was seen. */
    bool (*applies)(const struct report *report, struct buf *seen);
};

/* The gravest symptom that applies, or NULL. */
const struct symptom *report_diagnose(const struct report *report, struct buf *seen);
