/* What it costs to acquire and release a warm worker: the state machine under a mutex, as the
 * memory store runs it, with no controller. Prints one JSON object.
 *
 * Each case runs at the default ceiling and queue, and at ten times both. With "full_queue" the
 * pool is as crowded as it can be with a worker still idle: members at their caps hold all the
 * others, and their tickets fill the queue, so that every step has to walk past them. */
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/util.h"
#include "pool/machine.h"

#define CEILING 32
#define QUEUE 256
#define MEMBER_CAP 2
#define PAIRS_PER_BATCH 500
#define BATCHES 41

struct bench {
    pthread_mutex_t mutex;
    struct pool_machine machine;
    uint64_t last_lease;
};

_Noreturn static void give_up(const char *why)
{
    fprintf(stderr, "pool_bench: %s\n", why);
    exit(1);
}

static void step(struct bench *bench, struct pool_event event)
{
    struct error err;
    SCOPED_LOCK(&bench->mutex);
    if (machine_step(&bench->machine, &event, clock_now_ms(), &err) < 0)
        give_up(err.message);
}

static void acquire(struct bench *bench, const char *member)
{
    step(bench, (struct pool_event){
                    .type = EVENT_ACQUIRE, .lease = ++bench->last_lease, .member = member});
}

static void succeed(struct bench *bench, enum pool_event_type type, uint64_t worker)
{
    step(bench, (struct pool_event){.type = type, .worker = worker, .outcome = OUTCOME_DONE});
}

static void fill(struct bench *bench, int64_t scale)
{
    struct pool_policy policy = {
        .version = 1,
        .warm_pool_min = CEILING * scale,
        .pool_max_allocated = CEILING * scale,
        .pool_target_idle = 1,
        .burst_idle_ttl_seconds = 300,
        .max_concurrent_creates = 3,
        .acquire_wait_seconds = 3600,
        .acquire_queue_max = 2 * QUEUE * scale, /* Its last places are kept for newcomers. */
        .max_concurrent_per_member = MEMBER_CAP,
    };
    struct pool_machine *m = &bench->machine;
    struct error err;
    if (machine_init(m, &policy, 900000, "w", clock_now_ms(), &err) < 0)
        give_up(err.message);
    step(bench, (struct pool_event){.type = EVENT_TICK});
    step(bench, (struct pool_event){.type = EVENT_INVENTORY,
                                    .inventory = m->inventory_asked,
                                    .outcome = OUTCOME_DONE});
    for (size_t i = 0; i < m->worker_count; i++)
        succeed(bench, EVENT_CREATED, m->workers[i].id);
}

static void crowd(struct bench *bench, int64_t scale)
{
    int64_t members = (CEILING * scale - 1) / MEMBER_CAP;
    for (int64_t i = 0; i < members * MEMBER_CAP + QUEUE * scale; i++) {
        char name[POOL_MEMBER_MAX];
        snprintf(name, sizeof name, "account/member-%" PRId64, i % members);
        acquire(bench, name);
    }
    if ((int64_t)machine_queued(&bench->machine) != QUEUE * scale)
        give_up("the queue did not fill");
}

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* The answer to the reset is not timed: in the service another thread delivers it. */
static int64_t time_pair_ns(struct bench *bench)
{
    const struct pool_machine *m = &bench->machine;
    int64_t started = now_ns();
    acquire(bench, "account/caller");
    if (m->effect_count == 0 || m->effects[0].type != EFFECT_GRANT)
        give_up("a warm worker was not granted at once");
    uint64_t worker = m->effects[0].worker;
    step(bench, (struct pool_event){.type = EVENT_RELEASE, .lease = bench->last_lease});
    int64_t elapsed = now_ns() - started;
    succeed(bench, EVENT_RESET, worker);
    return elapsed;
}

static int compare(const void *left, const void *right)
{
    double difference = *(const double *)left - *(const double *)right;
    return (difference > 0) - (difference < 0);
}

/* The median over batches of the mean within each. */
static double measure_us(int64_t scale, bool crowded)
{
    struct bench bench = {.mutex = PTHREAD_MUTEX_INITIALIZER};
    fill(&bench, scale);
    if (crowded)
        crowd(&bench, scale);

    double means[BATCHES];
    for (size_t batch = 0; batch < BATCHES; batch++) {
        int64_t total_ns = 0;
        for (size_t i = 0; i < PAIRS_PER_BATCH; i++)
            total_ns += time_pair_ns(&bench);
        means[batch] = (double)total_ns / PAIRS_PER_BATCH / 1000;
    }
    machine_free(&bench.machine);
    qsort(means, BATCHES, sizeof *means, compare);
    return means[BATCHES / 2];
}

static void print_case(const char *name, bool crowded)
{
    double usual = measure_us(1, crowded);
    double tenfold = measure_us(10, crowded);
    printf("\"%s\": {\"default_us\": %.2f, \"tenfold_us\": %.2f, \"ratio\": %.1f}", name, usual,
           tenfold, tenfold / usual);
}

int main(void)
{
    printf("{\"ceiling\": %d, \"queue\": %d, ", CEILING, QUEUE);
    print_case("empty_queue", false);
    printf(", ");
    print_case("full_queue", true);
    printf("}\n");
    return 0;
}
