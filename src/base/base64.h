/* Base64 in JSON strings. */
#pragma once

#include "base/json.h"

void base64_append(struct buf *out, const void *data, size_t length);

/* A JSON string that holds the bytes, or NULL without memory. */
json_t *base64_encode(const void *data, size_t length);

/* Appends the bytes that a JSON string holds. Line breaks in it are allowed. */
int base64_decode(const json_t *string, struct buf *out, struct error *err);
