/* The pool's last ten minutes, so that the page has something to draw when it opens. A thread takes
 * a sample every two seconds. Any thread may read. */
#pragma once

#include "base/json.h"

#define HISTORY_STEP_MS 2000
#define HISTORY_SAMPLES 300

struct history;
struct pool;

/* Borrows the pool. */
int history_start(struct pool *pool, struct history **out, struct error *err);
/* Accepts NULL. */
void history_stop(struct history *history);

/* The samples, oldest first, as the History of openapi.json; none for NULL. NULL without memory. */
json_t *history_to_json(struct history *history);
