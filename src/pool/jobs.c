/* The effects that talk to the controller, and the channels that they open and close. */
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/util.h"
#include "pool/crew.h"
#include "pool/driver.h"
#include "pool/shared/courier.h"

#define GREETING_TIMEOUT_MS 60000

struct job {
    struct crew_task task; /* first, so that the two convert */
    struct pool *pool;
    struct pool_effect effect;
    char template[POOL_TEMPLATE_SIZE];
    char image[WORKER_IMAGE_SIZE];
    bool outdated;    /* its revision is no longer selected, so its image is not known */
    bool only_closes; /* it has no effect */
    struct link *old; /* to close first, or NULL */
    int greeting_fd;
    LIST_ENTRY(job) entry;
};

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

    int result = link_greet(link, take_fd(&socket), clock_now_ms() + GREETING_TIMEOUT_MS, err);
    SCOPED_LOCK(&job->pool->mutex);
    LIST_REMOVE(job, entry);
    return result;
}

/* A replica that was paused may have been given up on, and its worker's room given to another. */
static bool is_wanted(struct job *job)
{
    struct pool *pool = job->pool;
    SCOPED_LOCK(&pool->mutex);
    if (pool->courier)
        return courier_confirm(pool->courier, &job->effect);
    return !pool->closing && !pool->draining;
}

/* Whatever the outcome, the caller owns *out, which may be NULL. */
static enum outcome build(struct job *job, bool in_place, struct link **out, struct error *err)
{
    struct controller *controller = job->pool->controller;
    struct link *link = *out = link_new(job->pool, &job->effect);
    if (!link) {
        error_no_memory(err);
        return OUTCOME_FAILED;
    }
    if (job->outdated) {
        error_format(err, ERROR_UNAVAILABLE, "another revision has been selected meanwhile");
        return OUTCOME_FAILED;
    }

    struct worker_order order = {
        .name = job->effect.name,
        .template = job->template,
        .image = job->image,
        .fence = job->effect.fence,
        .revision = templates_revision(job->effect.template, job->effect.revision)};
    int fd = in_place ? controller_reset(controller, &order, &job->effect.address, err)
                      : controller_create(controller, &order, &job->effect.address, err);
    if (fd < 0 && err->kind == ERROR_NOT_FOUND)
        templates_refresh(job->pool);
    if (fd < 0) {
        bool may_exist =
            err->kind == ERROR_LOST || err->kind == ERROR_TIMEOUT || err->kind == ERROR_CONFLICT;
        return may_exist ? OUTCOME_UNKNOWN : OUTCOME_FAILED;
    }
    return await_greeting(job, fd, link, err) < 0 ? OUTCOME_UNKNOWN : OUTCOME_DONE;
}

static void note_failure(struct pool *pool, const struct job *job, enum pool_event_type type,
                         const struct error *err)
{
    if (type == EVENT_RESET) {
        pool->reset_error = *err;
        log_warn("evicting a worker that could not be reset: %s", err->message);
        return;
    }
    pool->create_error = *err;
    meter_count(&pool->meter, TALLY_CREATE_FAILED, clock_now_ms());
    /* Only the first of a series. Before any has worked, whoever starts the pool reports it. */
    if (pool->meter.totals[TALLY_CREATE] > 0 &&
        pool->machine.templates[job->effect.template].failures == 0)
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

    struct pool_event event = {.type = type,
                               .worker = job->effect.worker,
                               .fence = job->effect.fence,
                               .address = job->effect.address,
                               .outcome = outcome};
    pthread_cond_broadcast(&pool->answered);
    if (outcome != OUTCOME_DONE) {
        note_failure(pool, job, type, err);
        driver_tell(pool, event);
        return link;
    }

    if (type == EVENT_CREATED)
        meter_count(&pool->meter, TALLY_CREATE, clock_now_ms());
    /* Before the step, which may grant the worker at once. */
    link_adopt(link);
    return driver_tell(pool, event) ? NULL : link_withdraw(link);
}

static bool is_counted(struct job *job)
{
    struct pool *pool = job->pool;
    SCOPED_LOCK(&pool->mutex);
    driver_flush(pool);
    for (size_t i = 0; i < pool->machine.worker_count; i++) {
        if (strcmp(pool->machine.workers[i].name, job->effect.name) == 0)
            return true;
    }
    return false;
}

/* The next inventory would find a worker that came too late to count, but it need not wait. */
static void delete_if_late(struct job *job, enum outcome outcome)
{
    struct error ignored;
    if (job->pool->courier && outcome != OUTCOME_FAILED && !is_counted(job))
        controller_delete(job->pool->controller, job->effect.name, &ignored);
}

static void run_create(struct job *job)
{
    struct error err;
    struct link *link = NULL;
    if (!is_wanted(job))
        return;
    enum outcome outcome = build(job, false, &link, &err);
    link_free(publish(job, EVENT_CREATED, outcome, link, &err));
    delete_if_late(job, outcome);
}

static bool is_stopping(struct pool *pool)
{
    SCOPED_LOCK(&pool->mutex);
    return pool->closing || (pool->draining && !pool->courier);
}

/* The evidence that a jail is clean is that the old one is confirmed gone and a new one greets.
 * A pod's guest gives evidence of its own, which controller_reset checks. */
static void run_reset(struct job *job)
{
    struct pool *pool = job->pool;
    int64_t started_us = clock_now_us();
    struct error err;
    struct link *link = NULL;
    enum outcome outcome = OUTCOME_FAILED;
    bool in_place = controller_resets_in_place(pool->controller);
    if (in_place || controller_delete(pool->controller, job->effect.name, &err) == 0) {
        if (!is_wanted(job))
            return;
        outcome = build(job, in_place, &link, &err);
    }
    link_free(publish(job, EVENT_RESET, outcome, link, &err));
    delete_if_late(job, outcome);

    SCOPED_LOCK(&pool->mutex);
    if (outcome == OUTCOME_DONE)
        timing_add(&pool->meter.reset, clock_now_us() - started_us);
}

static void run_delete(struct job *job)
{
    struct pool *pool = job->pool;
    struct error err;
    struct pool_event event = {
        .type = EVENT_DELETED, .worker = job->effect.worker, .fence = job->effect.fence};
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
    /* Before the first inventory is applied, so that the first workers are the default's. */
    if (listed)
        templates_refresh(pool);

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

/* An edit is saved before it is published, and its replica may have died between the two. */
static void republish_policy(struct pool *pool)
{
    struct error ignored; /* the next pass tries again */
    struct pool_policy policy;
    cleanup_buf struct buf saved = {0};
    if (policy_read(pool->records, pool->settings, &policy, &saved, &ignored) < 0)
        return;
    SCOPED_LOCK(&pool->mutex);
    if (policy.version > pool->machine.policy.version)
        driver_step(pool, &(struct pool_event){.type = EVENT_POLICY, .policy = &policy}, &ignored);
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
    if (job->only_closes || is_stopping(job->pool))
        return;
    if (job->effect.type == EFFECT_CREATE)
        run_create(job);
    else if (job->effect.type == EFFECT_RESET)
        run_reset(job);
    else if (job->effect.type == EFFECT_DELETE)
        run_delete(job);
    else
        run_list(job);
    if (job->effect.type == EFFECT_LIST && job->pool->courier)
        republish_policy(job->pool);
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
        .old = link_withdraw(link_find(pool, effect->worker)),
        .outdated = effect->revision != pool->machine.templates[effect->template].revision,
    };
    memcpy(job->template, pool->machine.templates[effect->template].name, sizeof job->template);
    memcpy(job->image, pool->image, sizeof job->image);
    crew_submit(pool->crew, &job->task);
}

void jobs_drop_link(struct pool *pool, struct link *link)
{
    struct job *job = pool->closing ? NULL : malloc(sizeof *job);
    if (!job)
        return;
    *job = (struct job){
        .task.run = run_job, .pool = pool, .only_closes = true, .old = link_withdraw(link)};
    crew_submit(pool->crew, &job->task);
}
