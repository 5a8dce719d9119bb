/* The effects that talk to the controller, and the channels that they open and close. */
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/util.h"
#include "pool/crew.h"
#include "pool/driver.h"
#include "wire/channel.h"

#define GREETING_TIMEOUT_MS 60000

struct job {
    struct crew_task task; /* first, so that the two convert */
    struct pool *pool;
    struct pool_effect effect;
    char template[POOL_TEMPLATE_SIZE];
    struct link *old; /* to close first, or NULL */
    int greeting_fd;
    LIST_ENTRY(job) entry;
};

struct link *link_find(struct pool *pool, uint64_t worker)
{
    struct link *link = LIST_FIRST(&pool->links);
    while (link && link->worker != worker)
        link = LIST_NEXT(link, entry);
    return link;
}

struct link *link_unref(struct link *link)
{
    return link && --link->references == 0 ? link : NULL;
}

void link_free(struct link *link)
{
    if (link)
        wire_close(link->channel);
    free(link);
}

/* The link passes from the pool to the caller. */
static struct link *withdraw_link(struct pool *pool, uint64_t worker)
{
    struct link *link = link_find(pool, worker);
    if (link) {
        LIST_REMOVE(link, entry);
        link->current = false;
    }
    return link;
}

static void on_lost(void *context)
{
    struct link *link = context;
    struct pool *pool = link->pool;
    SCOPED_LOCK(&pool->mutex);
    link->lost = true;
    /* A worker keeps its id across resets, so an earlier build must not speak for it. */
    if (link->current)
        driver_tell(pool, (struct pool_event){.type = EVENT_DIED, .worker = link->worker});
}

static bool enlist_greeting(struct job *job)
{
    SCOPED_LOCK(&job->pool->mutex);
    if (job->pool->closing)
        return false;
    LIST_INSERT_HEAD(&job->pool->greetings, job, entry);
    return true;
}

void jobs_interrupt(struct pool *pool)
{
    for (struct job *job = LIST_FIRST(&pool->greetings); job; job = LIST_NEXT(job, entry))
        shutdown(job->greeting_fd, SHUT_RDWR);
}

/* Takes `fd`. Meanwhile a copy of it lets pool_close cut the wait short. */
static int await_greeting(struct job *job, int fd, struct link *link, struct error *err)
{
    cleanup_close int socket = fd;
    cleanup_close int copy = fcntl(socket, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return error_errno(err, "copy a new worker's socket");
    job->greeting_fd = copy;
    if (!enlist_greeting(job))
        return error_set(err, ERROR_UNAVAILABLE, "the service is shutting down");

    int result = wire_connect(take_fd(&socket), clock_now_ms() + GREETING_TIMEOUT_MS, on_lost, link,
                              &link->channel, err);
    SCOPED_LOCK(&job->pool->mutex);
    LIST_REMOVE(job, entry);
    return result;
}

/* Whatever the outcome, the caller owns *out, which may be NULL. */
static enum outcome build(struct job *job, struct link **out, struct error *err)
{
    struct link *link = *out = malloc(sizeof *link);
    if (!link) {
        error_no_memory(err);
        return OUTCOME_FAILED;
    }
    *link = (struct link){.pool = job->pool, .worker = job->effect.worker, .references = 1};

    struct worker_order order = {.name = job->effect.name, .template = job->template, .image = ""};
    struct worker_address address;
    int fd = controller_create(job->pool->controller, &order, &address, err);
    if (fd < 0) {
        bool may_exist =
            err->kind == ERROR_LOST || err->kind == ERROR_TIMEOUT || err->kind == ERROR_CONFLICT;
        return may_exist ? OUTCOME_UNKNOWN : OUTCOME_FAILED;
    }
    return await_greeting(job, fd, link, err) < 0 ? OUTCOME_UNKNOWN : OUTCOME_DONE;
}

static void note_failure(struct pool *pool, enum pool_event_type type, const struct error *err)
{
    if (type == EVENT_RESET) {
        pool->reset_error = *err;
        log_warn("evicting a worker that could not be reset: %s", err->message);
        return;
    }
    pool->create_error = *err;
    meter_count(&pool->meter, TALLY_CREATE_FAILED, clock_now_ms());
    /* Only the first of a series. Before any has worked, whoever starts the pool reports it. */
    if (pool->meter.totals[TALLY_CREATE] > 0 && pool->machine.templates[0].failures == 0)
        log_warn("cannot create a worker: %s", err->message);
}

/* Tells the machine how a build went. Returns the link if the pool has no use for it. */
static struct link *publish(struct job *job, enum pool_event_type type, enum outcome outcome,
                            struct link *link, struct error *err)
{
    struct pool *pool = job->pool;
    SCOPED_LOCK(&pool->mutex);
    if (pool->closing)
        return link;
    if (outcome == OUTCOME_DONE && link->lost) {
        error_format(err, ERROR_LOST, "the worker's guest exited right after it started");
        outcome = OUTCOME_UNKNOWN;
    }

    struct pool_event event = {.type = type, .worker = job->effect.worker, .outcome = outcome};
    pthread_cond_broadcast(&pool->answered);
    if (outcome != OUTCOME_DONE) {
        note_failure(pool, type, err);
        driver_tell(pool, event);
        return link;
    }

    if (type == EVENT_CREATED)
        meter_count(&pool->meter, TALLY_CREATE, clock_now_ms());
    /* Before the step, which may grant the worker at once. */
    LIST_INSERT_HEAD(&pool->links, link, entry);
    link->current = true;
    return driver_tell(pool, event) ? NULL : withdraw_link(pool, event.worker);
}

static void run_create(struct job *job)
{
    struct error err;
    struct link *link = NULL;
    enum outcome outcome = build(job, &link, &err);
    link_free(publish(job, EVENT_CREATED, outcome, link, &err));
}

static bool is_stopping(struct pool *pool)
{
    SCOPED_LOCK(&pool->mutex);
    return pool->closing || pool->machine.draining;
}

/* The evidence that a jail is clean is that the old one is confirmed gone and a new one greets. */
static void run_reset(struct job *job)
{
    struct pool *pool = job->pool;
    int64_t started_us = clock_now_us();
    struct error err;
    struct link *link = NULL;
    enum outcome outcome = OUTCOME_FAILED;
    if (controller_delete(pool->controller, job->effect.name, &err) == 0) {
        if (is_stopping(pool))
            return;
        outcome = build(job, &link, &err);
    }
    link_free(publish(job, EVENT_RESET, outcome, link, &err));

    SCOPED_LOCK(&pool->mutex);
    if (outcome == OUTCOME_DONE)
        timing_add(&pool->meter.reset, clock_now_us() - started_us);
}

static void run_delete(struct job *job)
{
    struct pool *pool = job->pool;
    struct error err;
    struct pool_event event = {.type = EVENT_DELETED, .worker = job->effect.worker};
    if (controller_delete(pool->controller, job->effect.name, &err) == 0)
        event.outcome = OUTCOME_DONE;
    else if (job->effect.eviction != EVICTION_NONE)
        log_warn("cannot delete worker %s yet: %s", job->effect.name, err.message);

    SCOPED_LOCK(&pool->mutex);
    driver_tell(pool, event);
}

static void run_list(struct job *job)
{
    struct pool *pool = job->pool;
    struct error err;
    cleanup_buf struct buf names = {0};
    bool listed =
        controller_list(pool->controller, &names, &err) == 0 && buf_check(&names, &err) == 0;

    SCOPED_LOCK(&pool->mutex);
    pthread_cond_broadcast(&pool->answered);
    struct pool_event event = {.type = EVENT_INVENTORY, .inventory = job->effect.inventory};
    struct pool_event answer = event;
    answer.outcome = OUTCOME_DONE;
    answer.names = names.data;
    answer.names_length = names.length;
    if (listed && driver_step(pool, &answer, &err) >= 0)
        return;

    if (pool->machine.inventory == INVENTORY_KNOWN)
        log_warn("refusing new calls until the controller answers: %s", err.message);
    pool->list_error = err;
    driver_tell(pool, event);
}

static void close_old_link(struct job *job)
{
    pthread_mutex_lock(&job->pool->mutex);
    struct link *last = link_unref(job->old);
    pthread_mutex_unlock(&job->pool->mutex);
    link_free(last);
}

static void run_job(struct crew_task *task)
{
    cleanup_free struct job *job = (struct job *)task;
    close_old_link(job);

    /* A guest exits with its channel, and the controller clears up when the service has gone. */
    if (is_stopping(job->pool))
        return;
    if (job->effect.type == EFFECT_CREATE)
        run_create(job);
    else if (job->effect.type == EFFECT_RESET)
        run_reset(job);
    else if (job->effect.type == EFFECT_DELETE)
        run_delete(job);
    else
        run_list(job);
}

void jobs_start(struct pool *pool, const struct pool_effect *effect)
{
    /* An effect may be dropped: the machine stops waiting for its answer, and recovers. */
    struct job *job = pool->closing ? NULL : malloc(sizeof *job);
    if (!job)
        return;
    *job = (struct job){
        .task.run = run_job,
        .pool = pool,
        .effect = *effect,
        .old = withdraw_link(pool, effect->worker),
    };
    memcpy(job->template, pool->machine.templates[effect->template].name, sizeof job->template);
    crew_submit(pool->crew, &job->task);
}
