/* The Connect protocol's streams with the JSON codec, for both ends. Pure.
 *
 * A frame is a flag byte, a 4-byte big-endian length, and a JSON object. */
#pragma once

#include "base/json.h"

#define CONNECT_STREAM_TYPE "application/connect+json"

enum connect_frame {
    CONNECT_INCOMPLETE,
    CONNECT_MESSAGE,
    CONNECT_END, /* {} or {error: {code, message}} */
};

void connect_put_frame(struct buf *out, enum connect_frame kind, const json_t *message);

/* If `input` begins with a whole frame, consumes it, gives its object to the caller, and returns
 * its kind. A frame of more than `limit` bytes is ERROR_TOO_LARGE as soon as its length is there.
 */
int connect_take_frame(struct buf *input, size_t limit, json_t **message, struct error *err);

/* {code, message} */
json_t *connect_describe(const struct error *failure);
/* The status of a unary call that fails so. */
unsigned connect_status(const struct error *failure);
