/* The steps of a reset (wire/reset.h). Each removes what it finds, and then looks again. */
#pragma once

#include "wire/reset.h"

/* The one descriptor that a guest keeps when it executes itself anew. */
#define POD_LISTENER_FD 3

/* Kills and reaps every other process. Nobody else may start or reap one meanwhile. */
int sweep_processes(int64_t *removed, struct error *err);

/* Takes every step, before any thread is started, and returns the evidence's `steps`, or NULL.
 * `killed` is the count of processes that the guest before has removed. */
json_t *sweep_all(int64_t killed);
