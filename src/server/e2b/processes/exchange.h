/* One PROCESS stream to the guest, on behalf of a call. */
#pragma once

#include "server/e2b/rpc.h"
#include "wire/messages.h"

/* For what the guest does at once. */
#define EXCHANGE_PATIENCE_MS 30000

/* The caller closes *stream whatever the result. */
int exchange_begin(struct rpc *rpc, json_t *order, struct wire_stream **stream, struct error *err);

/* Returns the type of the next message, unless it is a failure. It gives up if the client goes, and
 * with ERROR_TIMEOUT at `deadline_ms` or the call's own. */
int exchange_receive(struct rpc *rpc, struct wire_stream *stream, size_t limit, struct buf *out,
                     int64_t deadline_ms, struct error *err);

/* The same for a short message, which must be of the type `wanted`. */
int exchange_expect(struct rpc *rpc, struct wire_stream *stream, int wanted, struct buf *out,
                    int64_t deadline_ms, struct error *err);
