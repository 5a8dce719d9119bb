/* What a model server's error means. Servers agree on little but the status, so the rest is read
 * from their words. */
#pragma once

#include <stdint.h>

#include "base/json_scan.h"

enum failure_kind {
    FAILURE_FINAL,
    FAILURE_PASSING,
    FAILURE_OVERFLOW,
    FAILURE_NO_ROOM,     /* an overflow that counts the room kept for the reply */
    FAILURE_LIMIT_NAME,  /* it wants max_completion_tokens */
    FAILURE_REASONING,   /* it does not take the reasoning that was sent back */
    FAILURE_NOTE_ROLE,   /* it takes no user's message behind a result, as with Mistral's models */
    FAILURE_SCHEMA_ROOT, /* it takes no anyOf or the like at the root of a tool's schema */
};

struct failure {
    enum failure_kind kind;
    int64_t wait_ms;    /* as the server asks, or -1 */
    const char *advice; /* which setting to check, or NULL */
};

/* For a reply that is not a model's message, whatever its status. Appends what the server said to
 * `words`, which may quote the key. */
struct failure failure_read(int status, const char *head, struct span body, int64_t wall_ms,
                            struct buf *words);
