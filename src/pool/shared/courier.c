/* The courier's thread, and the line of events that wait for it. */
#include "base/clock.h"
#include "base/log.h"
#include "base/random.h"
#include "base/thread.h"
#include "base/util.h"
#include "pool/shared/parts.h"

#define RETRY_MS 250
#define ANNOUNCEMENTS_PER_TTL 4

int courier_check(const struct courier *courier, struct error *err)
{
    if (!courier->down)
        return 0;
    return error_set(err, ERROR_UNAVAILABLE, "no new work is admitted: %s",
                     courier->why_down.message);
}

static void enqueue(struct courier *courier, struct parcel *parcel)
{
    STAILQ_INSERT_TAIL(&courier->parcels, parcel, entry);
    pthread_cond_signal(&courier->wake);
}

int courier_ask(struct courier *courier, const struct pool_event *event, struct error *err)
{
    if (courier_check(courier, err) < 0)
        return -1;
    struct parcel parcel = {.event = *event, .err = err};
    enqueue(courier, &parcel);
    while (!parcel.done)
        pthread_cond_wait(&courier->round_ended, &courier->pool->mutex);
    return parcel.result;
}

/* Nothing new is admitted or started during an outage, so what is posted then is bounded by the
 * leases, jobs and channels that there were. Without memory, the machine's deadlines recover. */
void courier_post(struct courier *courier, const struct pool_event *event)
{
    struct parcel *parcel = malloc(sizeof *parcel);
    if (!parcel)
        return;
    *parcel = (struct parcel){.event = *event};
    if (event->type == EVENT_CREATED && event->outcome != OUTCOME_DONE)
        courier->create_error = courier->pool->create_error;
    if (event->type == EVENT_INVENTORY)
        courier->list_error = courier->pool->list_error;
    enqueue(courier, parcel);
}

static void await_round(struct courier *courier, uint64_t round)
{
    while (courier->rounds_ended < round && !courier->down)
        pthread_cond_wait(&courier->round_ended, &courier->pool->mutex);
}

void courier_flush(struct courier *courier)
{
    await_round(courier, courier->rounds_begun + !STAILQ_EMPTY(&courier->parcels));
}

int courier_refresh(struct courier *courier, struct error *err)
{
    courier->nudged = true;
    pthread_cond_signal(&courier->wake);
    await_round(courier, courier->rounds_begun + 1);
    return courier_check(courier, err);
}

static int64_t presence_ms(const struct courier *courier)
{
    int64_t ours = courier->pool->terms.replica_ttl_ms;
    int64_t selected = courier->pool->machine.terms.replica_ttl_ms;
    return selected ? MIN(ours, selected) : ours;
}

bool courier_confirm(struct courier *courier, const struct pool_effect *work)
{
    struct pool *pool = courier->pool;
    while (!pool->closing &&
           (courier->down || clock_now_ms() - courier->heard_ms > presence_ms(courier) / 2))
        pthread_cond_wait(&pool->answered, &pool->mutex);
    for (size_t i = 0; i < pool->machine.worker_count && !pool->closing; i++) {
        const struct pool_worker *worker = &pool->machine.workers[i];
        if (worker->fence == work->fence)
            return worker->state == WORKER_CREATING || worker->state == WORKER_RESETTING;
    }
    return false;
}

static void on_message(void *context, const char *message)
{
    struct courier *courier = context;
    if (message && !strstr(message, courier->swap.replica))
        return;
    SCOPED_LOCK(&courier->pool->mutex);
    courier->nudged = true;
    pthread_cond_signal(&courier->wake);
}

void courier_pause(struct courier *courier, int64_t at_most_ms)
{
    int64_t deadline = clock_now_ms() + at_most_ms;
    SCOPED_LOCK(&courier->pool->mutex);
    while (!courier->nudged && clock_cond_wait(&courier->wake, &courier->pool->mutex, deadline))
        continue;
    /* Whoever asked for a refresh waits for the next round, which must then take place. */
    courier->follow_up |= courier->nudged;
    courier->nudged = false;
}

/* Callers that wait get the error. What was posted stays in line, in its order. */
static void go_down(struct courier *courier, struct batch *batch, const struct error *err)
{
    if (!courier->down && err->kind != ERROR_CONFLICT)
        log_warn("refusing new calls for now: %s", err->message);
    courier->down = true;
    courier->why_down = *err;
    STAILQ_CONCAT(&batch->parcels, &courier->parcels);
    for (struct parcel *parcel; (parcel = STAILQ_FIRST(&batch->parcels));) {
        STAILQ_REMOVE_HEAD(&batch->parcels, entry);
        if (parcel->err) {
            parcel->result = courier_check(courier, parcel->err);
            parcel->done = true;
        } else {
            STAILQ_INSERT_TAIL(&courier->parcels, parcel, entry);
        }
    }
    news_of_outage(courier);
}

static void deliver(struct parcel_list *parcels)
{
    for (struct parcel *parcel = STAILQ_FIRST(parcels), *next; parcel; parcel = next) {
        next = STAILQ_NEXT(parcel, entry);
        if (parcel->err)
            parcel->done = true;
        else
            free(parcel);
    }
}

/* Locked, but lets go of the mutex meanwhile. */
static void make_round(struct courier *courier, bool announce)
{
    struct pool *pool = courier->pool;
    struct batch batch = {.announce = announce,
                          .draining = pool->draining || pool->closing,
                          .goodbye = courier->stopping,
                          .create_error = courier->create_error,
                          .list_error = courier->list_error};
    STAILQ_INIT(&batch.parcels);
    STAILQ_CONCAT(&batch.parcels, &courier->parcels);
    courier->nudged = courier->follow_up = false;
    courier->rounds_begun++;
    int64_t began = clock_now_ms();

    struct error err;
    pthread_mutex_unlock(&pool->mutex);
    int result = round_run(courier, &batch, &err);
    pthread_mutex_lock(&pool->mutex);

    if (result < 0) {
        go_down(courier, &batch, &err);
    } else {
        if (courier->down)
            log_info("the pool's state is within reach again");
        courier->down = false;
        courier->heard_ms = result ? began : courier->heard_ms;
        deliver(&batch.parcels);
    }
    courier->rounds_ended++;
    pthread_cond_broadcast(&courier->round_ended);
    pthread_cond_broadcast(&pool->answered);
}

static bool has_errand(const struct courier *courier)
{
    return courier->stopping || (!courier->down && (courier->nudged || courier->follow_up ||
                                                    !STAILQ_EMPTY(&courier->parcels)));
}

static void *run(void *argument)
{
    struct courier *courier = argument;
    struct pool *pool = courier->pool;
    int64_t announcement_due = 0, heartbeat_due = 0;
    SCOPED_LOCK(&pool->mutex);
    while (!courier->stopping) {
        int64_t now = clock_now_ms();
        if (now >= heartbeat_due && !courier->down) {
            heartbeat_due = now + MIN(pool->heartbeat_ms, pool->machine.terms.lease_ttl_ms / 2);
            leases_heartbeat(pool);
        }
        /* An announcement is a step, so it serves as the machine's tick too. */
        bool announce = courier->down || now >= announcement_due ||
                        swap_now_ms(&courier->swap) >= pool->machine.wake_at;
        make_round(courier, announce);
        if (announce)
            announcement_due = now + presence_ms(courier) / ANNOUNCEMENTS_PER_TTL;

        int64_t tick_due = pool->machine.wake_at - courier->swap.clock_offset_ms;
        int64_t due = courier->down ? clock_now_ms() + RETRY_MS
                                    : MIN(MIN(announcement_due, heartbeat_due), tick_due);
        while (!has_errand(courier) && clock_cond_wait(&courier->wake, &pool->mutex, due))
            continue;
    }
    if (courier->heard_ms)
        make_round(courier, false);
    return NULL;
}

/* A rival may be this very service before it crashed. Only one that outlasts its presence lives. */
static int await_first_round(struct courier *courier, struct error *err)
{
    struct pool *pool = courier->pool;
    SCOPED_LOCK(&pool->mutex);
    await_round(courier, 1);
    int64_t first_time = pool->machine.time;
    while (courier->down && courier->why_down.kind == ERROR_CONFLICT) {
        if (pool->machine.time > first_time) {
            *err = courier->why_down;
            return -1;
        }
        pthread_cond_wait(&courier->round_ended, &pool->mutex);
    }
    return 0;
}

int courier_start(struct pool *pool, struct error *err)
{
    struct courier *courier = pool->courier = calloc(1, sizeof *courier);
    if (!courier)
        return error_no_memory(err);
    courier->pool = pool;
    courier->solitary = !controller_is_shared(pool->controller);
    clock_cond_init(&courier->wake);
    clock_cond_init(&courier->round_ended);
    STAILQ_INIT(&courier->parcels);

    char id[REPLICA_TEXT_SIZE];
    if (random_hex(id, sizeof id, err) < 0)
        return -1;
    courier->id = strtoull(id, NULL, 16) | 1;
    struct swap *swap = &courier->swap;
    if (swap_open(swap, pool->settings, courier->id, err) < 0 ||
        valkey_subscribe(swap->valkey, swap->channel.data, on_message, courier,
                         &courier->subscription, err) < 0 ||
        thread_start(&courier->thread, run, courier, err) < 0)
        return -1;
    courier->thread_started = true;
    return await_first_round(courier, err);
}

void courier_stop(struct courier *courier)
{
    if (!courier || !courier->thread_started)
        return;
    pthread_mutex_lock(&courier->pool->mutex);
    courier->stopping = true;
    pthread_cond_signal(&courier->wake);
    pthread_mutex_unlock(&courier->pool->mutex);
    pthread_join(courier->thread, NULL);
}

void courier_free(struct courier *courier)
{
    if (!courier)
        return;
    valkey_unsubscribe(courier->subscription);
    swap_close(&courier->swap);
    deliver(&courier->parcels);
    shared_state_free(&courier->draft);
    buf_free(&courier->refusals);
    buf_free(&courier->bytes);
    buf_free(&courier->wake_list);
    buf_free(&courier->strays);
    buf_free(&courier->index);
    pthread_cond_destroy(&courier->wake);
    pthread_cond_destroy(&courier->round_ended);
    free(courier);
}
