/* Threads for blocking tasks. The last free thread starts another before it takes a task, so the
 * one that submits never pays for that. */
#include "pool/crew.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "base/util.h"

#define LINGER_MS 5000

struct crew {
    pthread_mutex_t mutex;
    pthread_cond_t work;
    pthread_cond_t gone;
    STAILQ_HEAD(, crew_task) tasks;
    size_t threads;
    size_t free_threads;
    bool closing;

    /* A thread that ends joins the one that ended before it, and crew_close joins the last. */
    bool any_ended;
    pthread_t last_ended;
};

static void *work(void *argument);

/* Called with the mutex held, which it lets go of meanwhile. */
static int add_thread(struct crew *crew, struct error *err)
{
    crew->threads++;
    crew->free_threads++;
    pthread_mutex_unlock(&crew->mutex);
    pthread_t thread;
    int result = thread_start(&thread, work, crew, err);
    pthread_mutex_lock(&crew->mutex);
    if (result < 0) {
        crew->threads--;
        crew->free_threads--;
    }
    return result;
}

/* Returns NULL when this thread is no longer needed. */
static struct crew_task *take_task(struct crew *crew)
{
    bool lingered = false;
    while (STAILQ_EMPTY(&crew->tasks)) {
        if (crew->closing || (lingered && crew->free_threads > 1))
            return NULL;
        int64_t deadline = lingered ? NO_DEADLINE : clock_now_ms() + LINGER_MS;
        lingered = !clock_cond_wait(&crew->work, &crew->mutex, deadline);
    }
    struct crew_task *task = STAILQ_FIRST(&crew->tasks);
    STAILQ_REMOVE_HEAD(&crew->tasks, queue);
    return task;
}

static void *work(void *argument)
{
    struct crew *crew = argument;
    pthread_mutex_lock(&crew->mutex);
    for (struct crew_task *task; (task = take_task(crew));) {
        struct error err;
        if (--crew->free_threads == 0 && !crew->closing && add_thread(crew, &err) < 0)
            log_warn("workers will be built and deleted more slowly: %s", err.message);
        pthread_mutex_unlock(&crew->mutex);
        task->run(task);
        pthread_mutex_lock(&crew->mutex);
        crew->free_threads++;
    }

    bool has_previous = crew->any_ended;
    pthread_t previous = crew->last_ended;
    crew->any_ended = true;
    crew->last_ended = pthread_self();
    crew->free_threads--;
    crew->threads--;
    pthread_cond_signal(&crew->gone);
    pthread_mutex_unlock(&crew->mutex);
    if (has_previous)
        pthread_join(previous, NULL);
    return NULL;
}

int crew_open(struct crew **out, struct error *err)
{
    struct crew *crew = calloc(1, sizeof *crew);
    if (!crew)
        return error_no_memory(err);
    pthread_mutex_init(&crew->mutex, NULL);
    clock_cond_init(&crew->work);
    clock_cond_init(&crew->gone);
    STAILQ_INIT(&crew->tasks);

    pthread_mutex_lock(&crew->mutex);
    int result = add_thread(crew, err);
    pthread_mutex_unlock(&crew->mutex);
    if (result < 0) {
        crew_close(crew);
        return -1;
    }
    *out = crew;
    return 0;
}

void crew_submit(struct crew *crew, struct crew_task *task)
{
    SCOPED_LOCK(&crew->mutex);
    STAILQ_INSERT_TAIL(&crew->tasks, task, queue);
    pthread_cond_signal(&crew->work);
}

void crew_close(struct crew *crew)
{
    if (!crew)
        return;
    pthread_mutex_lock(&crew->mutex);
    crew->closing = true;
    pthread_cond_broadcast(&crew->work);
    while (crew->threads > 0)
        pthread_cond_wait(&crew->gone, &crew->mutex);
    pthread_mutex_unlock(&crew->mutex);

    if (crew->any_ended)
        pthread_join(crew->last_ended, NULL);
    pthread_cond_destroy(&crew->work);
    pthread_cond_destroy(&crew->gone);
    pthread_mutex_destroy(&crew->mutex);
    free(crew);
}
