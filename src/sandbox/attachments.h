/* Files that travel with one call. */
#pragma once

#include "base/json.h"
#include "wire/channel.h"

/* `files` is a run_request's `put`. */
int sandbox_put(struct wire_channel *channel, const json_t *files, struct error *err);

/* Adds "downloads" and "download_errors" to the reply. */
int sandbox_get(struct wire_channel *channel, json_t *patterns, int64_t max_bytes, json_t *reply,
                struct error *err);
