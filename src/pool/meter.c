/* Counts by the second, histograms and percentiles. */
#include "pool/meter.h"

#include <stdlib.h>

#include "base/util.h"

const int64_t timing_bounds_us[METER_BUCKETS] = {
    100,    1000,   5000,    10000,   25000,    50000,    100000,
    250000, 500000, 1000000, 5000000, 10000000, 30000000, 300000000,
};

void meter_count(struct meter *meter, size_t tally, int64_t now_ms)
{
    int64_t second = now_ms / 1000;
    struct meter_second *slot = &meter->window[second % METER_WINDOW_SECONDS];
    if (slot->second != second)
        *slot = (struct meter_second){.second = second};
    slot->tallies[tally]++;
    meter->totals[tally]++;
}

static int64_t if_recent(const struct meter_second *slot, size_t tally, int64_t now_ms)
{
    return now_ms / 1000 - slot->second < METER_WINDOW_SECONDS ? slot->tallies[tally] : 0;
}

int64_t meter_recent(const struct meter *meter, size_t tally, int64_t now_ms)
{
    int64_t sum = 0;
    for (size_t i = 0; i < METER_WINDOW_SECONDS; i++)
        sum += if_recent(&meter->window[i], tally, now_ms);
    return sum;
}

int64_t meter_peak(const struct meter *meter, size_t tally, int64_t now_ms)
{
    int64_t peak = 0;
    for (size_t i = 0; i < METER_WINDOW_SECONDS; i++)
        peak = MAX(peak, if_recent(&meter->window[i], tally, now_ms));
    return peak;
}

void timing_add(struct timing *timing, int64_t duration_us)
{
    timing->samples_us[timing->count++ % METER_SAMPLES] = duration_us;
    timing->sum_us += duration_us;
    for (size_t i = 0; i < METER_BUCKETS; i++) {
        if (duration_us <= timing_bounds_us[i]) {
            timing->buckets[i]++;
            return;
        }
    }
}

static int compare_samples(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left;
    int64_t b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static int64_t nearest_rank(const int64_t *sorted, size_t count, size_t percent)
{
    return count ? sorted[(count * percent + 99) / 100 - 1] : 0;
}

struct percentiles timing_percentiles(const struct timing *timing)
{
    return timing_percentiles_since(timing, 0);
}

struct percentiles timing_percentiles_since(const struct timing *timing, uint64_t skipped)
{
    int64_t sorted[METER_SAMPLES];
    size_t count = MIN(timing->count - skipped, METER_SAMPLES);
    for (size_t i = 0; i < count; i++)
        sorted[i] = timing->samples_us[(timing->count - 1 - i) % METER_SAMPLES];
    qsort(sorted, count, sizeof *sorted, compare_samples);
    return (struct percentiles){
        .p50_us = nearest_rank(sorted, count, 50),
        .p95_us = nearest_rank(sorted, count, 95),
        .p99_us = nearest_rank(sorted, count, 99),
    };
}
