/* Joining this process's standard streams to a terminal in a sandbox. */
#pragma once

#include "base/json.h"
#include "http/client.h"

/* Appends the query that describes our terminal, or the lack of one. */
void console_describe(struct buf *url);

/* Carries the frames of sandbox/terminal.h until the last, which is *done and the caller's to own.
 * `received` holds what has come already. A signal that cli/interrupt.h notes ends it too. Our
 * terminal is raw meanwhile, and as it was afterwards. */
int console_attach(struct http_client *tunnel, struct buf *received, json_t **done,
                   struct error *err);
