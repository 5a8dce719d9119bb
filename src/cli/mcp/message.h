/* JSON-RPC messages. They are scanned and never rebuilt, so ids and arguments pass unchanged. */
#pragma once

#include "base/json_scan.h"

enum rpc_code {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_INTERNAL_ERROR = -32603,
};

/* Each part borrows from the text, and is none if the message lacks it. */
struct message {
    struct span text;
    struct span id; /* a string or a number */
    struct span method;
    struct span params;
    struct span result;
    struct span error;
};

/* Fills what it can, also if the text is not a request, a notification or a response. */
int message_parse(struct span text, struct message *message, struct error *err);

static inline bool message_is(const struct message *message, const char *method)
{
    return json_scan_equals(message->method, method);
}

/* A member of params._meta. */
struct span message_meta(const struct message *message, const char *name);

/* The revision that a stateless request names, or none. */
struct span message_revision(const struct message *message);

bool message_ids_equal(struct span one, struct span other);

/* Append a response. With no `id` it is null. `value` is the JSON of the "result" or "error". */
void message_respond(struct buf *out, struct span id, const char *member, struct span value);
void message_fail(struct buf *out, struct span id, enum rpc_code code, const char *text);
