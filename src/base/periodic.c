/* Threads that work in rounds. */
#include "base/periodic.h"

#include "base/clock.h"
#include "base/thread.h"
#include "base/util.h"

static void raise_flag(struct periodic *periodic, bool *flag)
{
    SCOPED_LOCK(&periodic->mutex);
    *flag = true;
    pthread_cond_signal(&periodic->changed);
}

int periodic_start(struct periodic *periodic, void *(*run)(void *), void *argument,
                   struct error *err)
{
    SCOPED_LOCK(&periodic->mutex);
    clock_cond_init(&periodic->changed);
    periodic->started = thread_start(&periodic->thread, run, argument, err) == 0;
    return periodic->started ? 0 : -1;
}

bool periodic_wait(struct periodic *periodic, int64_t ms)
{
    int64_t due = clock_now_ms() + ms;
    SCOPED_LOCK(&periodic->mutex);
    while (!periodic->stopping && !periodic->woken &&
           clock_cond_wait(&periodic->changed, &periodic->mutex, due))
        continue;
    periodic->woken = false;
    return !periodic->stopping;
}

void periodic_wake(struct periodic *periodic)
{
    raise_flag(periodic, &periodic->woken);
}

bool periodic_is_stopping(struct periodic *periodic)
{
    SCOPED_LOCK(&periodic->mutex);
    return periodic->stopping;
}

void periodic_stop(struct periodic *periodic)
{
    raise_flag(periodic, &periodic->stopping);
    if (periodic->started)
        pthread_join(periodic->thread, NULL);
    periodic->started = false;
}
