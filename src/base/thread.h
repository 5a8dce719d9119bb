/* Starting threads, with a stack small enough to have thousands of them. */
#pragma once

#include <pthread.h>

#include "base/error.h"

#ifdef __SANITIZE_THREAD__ /* which keeps its own state on each stack */
#define THREAD_STACK_BYTES ((size_t)4096 * 1024)
#else
#define THREAD_STACK_BYTES ((size_t)512 * 1024)
#endif

/* With a NULL `thread` it is detached. */
int thread_start(pthread_t *thread, void *(*run)(void *), void *argument, struct error *err);
