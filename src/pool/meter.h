/* What the pool has counted and timed, in all and lately. Plain data: zero-initialise it, and copy
 * it to read it at leisure. */
#pragma once

#include "pool/machine.h"

#define METER_WINDOW_SECONDS 300 /* what "recent" means */
#define METER_SAMPLES 1024       /* percentiles are of this many, the latest */
#define METER_BUCKETS 14

enum tally {
    TALLY_ARRIVAL,
    TALLY_LEASE,
    TALLY_COLD_START, /* a caller found room, but no worker ready */
    TALLY_CANCELLED,
    TALLY_CREATE,
    TALLY_CREATE_FAILED,
    TALLY_REFUSAL,                                   /* plus an obstacle */
    TALLY_EVICTION = TALLY_REFUSAL + OBSTACLE_COUNT, /* plus an eviction */
    TALLY_COUNT = TALLY_EVICTION + EVICTION_COUNT,
};

struct timing {
    uint64_t count;
    int64_t sum_us;
    uint64_t buckets[METER_BUCKETS]; /* not cumulative; what exceeds every bound is in none */
    int64_t samples_us[METER_SAMPLES];
};

struct meter_second {
    int64_t second;
    uint32_t tallies[TALLY_COUNT];
};

struct meter {
    uint64_t totals[TALLY_COUNT];
    struct meter_second window[METER_WINDOW_SECONDS];
    struct timing wait;      /* from asking to being granted */
    struct timing execution; /* from being granted to releasing */
    struct timing reset;
};

struct percentiles {
    int64_t p50_us, p95_us, p99_us;
};

extern const int64_t timing_bounds_us[METER_BUCKETS];

/* `now_ms` is never negative. */
void meter_count(struct meter *meter, size_t tally, int64_t now_ms);
int64_t meter_recent(const struct meter *meter, size_t tally, int64_t now_ms);
/* The most in any one recent second. */
int64_t meter_peak(const struct meter *meter, size_t tally, int64_t now_ms);

void timing_add(struct timing *timing, int64_t duration_us);
/* All zero without samples. */
struct percentiles timing_percentiles(const struct timing *timing);
/* The same of those that were added after the first `skipped`. */
struct percentiles timing_percentiles_since(const struct timing *timing, uint64_t skipped);
