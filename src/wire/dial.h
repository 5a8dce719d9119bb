/* The dial operation: a TCP connection to the sandbox's loopback, carried over a stream.
 *
 *   dial  > DIAL {port}
 *         < EVENT {} once it is connected; a closed port is FAILED with ERROR_NOT_FOUND
 *         <> DATA ..., END: each way by itself, so END is a half-close
 *         < DONE {}, when both ways have ended
 *
 * To close the stream before that is to abort the connection. */
#pragma once

#include "wire/messages.h"

/* A server whose backlog is full lets a connection wait. */
#define DIAL_CONNECT_MS 30000

/* A stream cannot be polled for room, so one that is full is waited on for this long at a time. */
#define DIAL_RETRY_MS 10

struct dial_bridge {
    struct wire_stream *stream;
    int socket;
    /* What is on its way. They may start with bytes in them, and are the caller's to free. */
    struct buf *to_stream;
    struct buf *to_socket;
    /* The longest time in which no byte moves, before and after the socket's input has ended. 0 is
     * for ever. */
    int64_t silence_ms;
    int64_t half_closed_ms;
    struct error *refusal; /* if set, gets a FAILED just as the peer sent it */
};

/* Carries bytes both ways, and returns 0 when both have ended or the peer says DONE. Neither way
 * waits for the other. What the socket refuses to take is dropped. An abort is ERROR_CANCELLED. */
int dial_carry(const struct dial_bridge *bridge, struct error *err);
