/* A delegation's trace, as a table for a person. */
#pragma once

#include "base/json.h"

/* Appends whole lines. Whatever a model or a sandbox wrote is escaped. */
void trace_describe(struct buf *out, const json_t *trace);
