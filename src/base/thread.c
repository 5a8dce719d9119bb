/* Starting threads. */
#include "base/thread.h"

#include <errno.h>

int thread_start(pthread_t *thread, void *(*run)(void *), void *argument, struct error *err)
{
    pthread_t unused;
    pthread_attr_t attr;
    pthread_attr_init(&attr);
    pthread_attr_setstacksize(&attr, THREAD_STACK_BYTES);
    if (!thread)
        pthread_attr_setdetachstate(&attr, PTHREAD_CREATE_DETACHED);
    int failure = pthread_create(thread ? thread : &unused, &attr, run, argument);
    pthread_attr_destroy(&attr);
    errno = failure;
    return failure ? error_errno(err, "start a thread") : 0;
}
