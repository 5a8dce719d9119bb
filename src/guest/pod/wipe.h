/* Emptying every mount that the user can write to. No other thread or process may be running. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* Empties them, and takes from their roots the modes, times and attributes that a user can set.
 * Adds what it removed to *removed. */
int wipe_mounts(int64_t deadline_ms, int64_t *removed, struct error *err);

/* These change nothing, and fail at the first thing that a user could have left. The first looks
 * only at contents. */
int wipe_verify_empty(struct error *err);
int wipe_verify(struct error *err);

/* Whether POSIX message queues can be listed, and so wiped. */
bool wipe_reaches_queues(void);
