/* Monotonic time and deadlines. */
#include "base/clock.h"

#include <errno.h>
#include <limits.h>
#include <time.h>

#include "base/util.h"

int64_t clock_now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t clock_now_ms(void)
{
    return clock_now_us() / 1000;
}

int64_t clock_wall_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int clock_poll(struct pollfd *fds, nfds_t count, int64_t deadline_ms)
{
    for (;;) {
        int64_t left = MAX(deadline_ms - clock_now_ms(), 0);
        int ready = poll(fds, count, deadline_ms == NO_DEADLINE ? -1 : (int)MIN(left, INT_MAX));
        if (ready < 0 ? errno != EINTR : ready > 0 || left <= INT_MAX)
            return ready;
    }
}

void clock_cond_init(pthread_cond_t *cond)
{
    pthread_condattr_t attr;
    pthread_condattr_init(&attr);
    pthread_condattr_setclock(&attr, CLOCK_MONOTONIC);
    pthread_cond_init(cond, &attr);
    pthread_condattr_destroy(&attr);
}

bool clock_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t deadline_ms)
{
    if (deadline_ms == NO_DEADLINE)
        return pthread_cond_wait(cond, mutex) == 0;
    struct timespec until = {deadline_ms / 1000, deadline_ms % 1000 * 1000000};
    return pthread_cond_timedwait(cond, mutex, &until) == 0;
}
