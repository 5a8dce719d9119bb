/* What coordination costs: real pools on the store that SANDBOX_LEASE_BACKEND names, with a
 * controller and channels that take no time. Prints one JSON object.
 *
 * usage: store_bench WORKERS REPLICAS */
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/settings.h"
#include "base/util.h"
#include "controller/catalog.h"
#include "controller/client.h"
#include "pool/pool.h"
#include "valkey/valkey.h"
#include "wire/channel.h"

#define REPLICAS_MAX 8
#define SAMPLES 301
#define REST_US 2000 /* before each sample, so that the last one's reset is over */
#define CALLERS 24
#define LOAD_US 2000000

struct controller {
    bool shared;
    pthread_mutex_t mutex;
    struct buf names;
    atomic_long creates;
    atomic_bool closing; /* The others delete what a replica was resetting when it left. */
};

struct caller {
    struct pool *pool;
    int64_t until_us;
    int64_t leases;
    pthread_t thread;
};

static void insist(int result, const struct error *err)
{
    if (result >= 0)
        return;
    fprintf(stderr, "store_bench: %s\n", err->message);
    _exit(1);
}

/* These take the place of the real ones at link time. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */
int controller_dial(struct controller *controller, const char *name,
                    const struct worker_address *address, uint64_t fence, struct error *err)
{
    return fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
}

int controller_reset(struct controller *controller, const struct worker_order *order,
                     const struct worker_address *address, struct error *err)
{
    return controller_dial(controller, order->name, address, order->fence, err);
}

int controller_create(struct controller *controller, const struct worker_order *order,
                      struct worker_address *address, struct error *err)
{
    *address = (struct worker_address){"10.244.100.100:7712"};
    SCOPED_LOCK(&controller->mutex);
    buf_append(&controller->names, order->name, strlen(order->name) + 1);
    controller->creates++;
    return controller_reset(controller, order, address, err);
}

int controller_delete(struct controller *controller, const char *name, struct error *err)
{
    if (!controller->closing)
        insist(error_set(err, ERROR_INTERNAL, "the pool lost a worker"), err);
    return 0;
}

int controller_list(struct controller *controller, struct buf *names, struct error *err)
{
    SCOPED_LOCK(&controller->mutex);
    buf_append(names, buf_text(&controller->names), controller->names.length);
    return 0;
}

int controller_describe_templates(struct controller *controller, const char *name, json_t **out,
                                  struct error *err)
{
    return catalog_describe(-1, name, out, err);
}

bool controller_is_shared(const struct controller *controller)
{
    return controller->shared;
}

bool controller_resets_in_place(const struct controller *controller)
{
    return true;
}

int wire_connect(int fd, int64_t deadline_ms, void (*on_lost)(void *context), void *context,
                 struct wire_channel **out, struct error *err)
{
    return close(fd);
}

bool wire_alive(struct wire_channel *channel)
{
    return true;
}

void wire_abort(struct wire_channel *channel)
{
}
void wire_close(struct wire_channel *channel)
{
}
/* NOLINTEND(misc-unused-parameters) */
#pragma GCC diagnostic pop

static void lease_once(void *pool)
{
    struct error err;
    cleanup_lease struct lease *lease = NULL;
    insist(pool_acquire(pool, &(struct pool_request){.cancel_fd = -1}, &lease, &err), &err);
}

static void ping(void *valkey)
{
    struct error err;
    insist(valkey_call(valkey, (struct valkey_word[]){valkey_text("PING")}, 1, NULL, &err), &err);
}

static int compare(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

/* The subjects take turns, as replicas behind a load balancer do. */
static double median_us(void (*work)(void *), void *const *subjects, size_t count)
{
    int64_t samples[SAMPLES];
    for (size_t i = 0; i < SAMPLES; i++) {
        usleep(REST_US);
        int64_t began = clock_now_us();
        work(subjects[i % count]);
        samples[i] = clock_now_us() - began;
    }
    qsort(samples, SAMPLES, sizeof *samples, compare);
    int64_t median = samples[SAMPLES / 2];
    return (double)median;
}

static void *keep_calling(void *argument)
{
    struct caller *caller = argument;
    for (; clock_now_us() < caller->until_us; caller->leases++)
        lease_once(caller->pool);
    return NULL;
}

static double leases_per_second(void *const *pools, size_t count)
{
    struct caller callers[CALLERS];
    int64_t began = clock_now_us(), leases = 0;
    for (size_t i = 0; i < CALLERS; i++) {
        callers[i] = (struct caller){.pool = pools[i % count], .until_us = began + LOAD_US};
        if (pthread_create(&callers[i].thread, NULL, keep_calling, &callers[i]) != 0)
            _exit(1);
    }
    for (size_t i = 0; i < CALLERS; i++) {
        pthread_join(callers[i].thread, NULL);
        leases += callers[i].leases;
    }
    return (double)leases * 1e6 / (double)(clock_now_us() - began);
}

int main(int argc, char **argv)
{
    struct error err;
    struct settings settings;
    size_t replicas = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
    if (replicas < 1 || replicas > REPLICAS_MAX) {
        fprintf(stderr, "usage: %s WORKERS REPLICAS\n", argv[0]);
        return 2;
    }
    signal(SIGPIPE, SIG_IGN);
    insist(settings_load(&settings, NULL, environ, &err), &err);
    insist(settings_set(&settings, "SANDBOX_POOL_MAX_ALLOCATED", argv[1], &err), &err);
    settings.warm_pool_min = settings.pool_max_allocated;
    settings.max_concurrent_creates = 64;

    struct controller controller = {.shared = settings.redis_url[0],
                                    .mutex = PTHREAD_MUTEX_INITIALIZER};
    void *pools[REPLICAS_MAX];
    for (size_t i = 0; i < replicas; i++) {
        struct pool *pool = NULL;
        insist(pool_open(&controller, &settings, NULL, &pool, &err), &err);
        pools[i] = pool;
    }
    while (controller.creates < settings.warm_pool_min)
        lease_once(pools[0]);

    printf("{\"pair_us\": %.0f, ", median_us(lease_once, pools, replicas));
    if (controller.shared) {
        struct valkey *valkey = NULL;
        insist(valkey_open(settings.redis_url, &valkey, &err), &err);
        printf("\"round_trip_us\": %.0f, ", median_us(ping, (void *[]){valkey}, 1));
        valkey_close(valkey);
    }
    printf("\"leases_per_second\": %.0f}\n", leases_per_second(pools, replicas));
    controller.closing = true;
    for (size_t i = 0; i < replicas; i++)
        pool_close(pools[i]);
    buf_free(&controller.names);
    settings_free(&settings);
    return 0;
}
