/* Turning the requests of process.Process into those of wire/processes.h. Pure. The caller owns
 * each *order. */
#pragma once

#include "base/json.h"

int process_read_start(const json_t *request, const json_t *terms, bool root, int64_t life_ms,
                       json_t **order, struct error *err);

/* An order for `action` on the process that the request selects. */
int process_read_selector(const json_t *request, const char *action, json_t **order,
                          struct error *err);

/* These add to such an order. */
int process_read_size(const json_t *request, json_t *order, struct error *err);
int process_read_signal(const json_t *request, json_t *order, struct error *err);
int process_read_input(const json_t *request, json_t *order, struct buf *data, struct error *err);
