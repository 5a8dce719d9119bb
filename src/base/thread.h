/* Starting threads, with a stack small enough to have thousands of them. */
#pragma once

#include <pthread.h>

#include "base/error.h"

#define THREAD_STACK_BYTES ((size_t)512 * 1024)

/* With a NULL `thread` it is detached. */
int thread_start(pthread_t *thread, void *(*run)(void *), void *argument, struct error *err);
