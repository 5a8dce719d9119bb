/* JSON-RPC messages. They are scanned and never rebuilt, so ids and arguments pass unchanged. */
#pragma once

#include "tools/mcp_wire.h"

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
