/* A folder's listing as the API gives it, from a guest or from a snapshot. Pure. */
#pragma once

#include "base/json.h"
#include "wire/manifest.h"

/* {"entries": [], "truncated": false} */
json_t *listing_new(void);

/* Returns false, and marks the listing, if it is full. */
bool listing_add(json_t *listing, const char *name, const struct manifest_entry *entry);
