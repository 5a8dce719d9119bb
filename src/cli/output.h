/* Showing a service's data to a person. */
#pragma once

#include "base/json.h"
#include "base/utf8.h"

/* Appends seven characters or fewer: "312", "1.5K", "500.0M". */
void output_size(struct buf *out, int width, int64_t bytes);

/* Appends the local time, as "2025-01-31 23:59". */
void output_time(struct buf *out, int64_t seconds);

/* Writes one line to standard output. */
int output_json(const json_t *value, struct error *err);

/* Logs each string of an array. */
void output_log_each(const json_t *texts);
