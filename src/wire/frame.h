/* The frame: the unit on the socket between service and guest. Pure encoding and checking.
 *
 *     0        4        8      9       10         12
 *     | length | stream | type | flags | reserved | `length` bytes ...      little-endian */
#pragma once

#include <stdint.h>

#include "base/error.h"

#define WIRE_VERSION 1
#define FRAME_HEADER_BYTES 12
#define FRAME_MAX_BYTES (64 * 1024)

/* Frames that a stream may have in flight, counted in bytes with FRAME_COST for each, so that
 * empty frames are bounded too. */
#define STREAM_WINDOW (512 * 1024)
#define FRAME_COST 64

enum frame_type {
    FRAME_HELLO = 1,          /* guest, once, stream 0: its version as 4 bytes */
    FRAME_OPEN,               /* service: a new stream, with a higher number than any before */
    FRAME_CLOSE,              /* the sender has let go of the stream */
    FRAME_CREDIT,             /* 4 bytes: the sender has consumed that much of the window */
    FRAME_FIRST_MESSAGE = 16, /* from here on, wire/messages.h */
};

#define FRAME_MORE 1 /* the message goes on in the stream's next frame */

struct frame_header {
    uint32_t length;
    uint32_t stream;
    uint8_t type;
    uint8_t flags;
};

void frame_encode(const struct frame_header *header, uint8_t bytes[FRAME_HEADER_BYTES]);

/* Refuses, with ERROR_LOST, any header that frame_encode would not make for a valid frame. */
int frame_decode(const uint8_t bytes[FRAME_HEADER_BYTES], struct frame_header *header,
                 struct error *err);

void frame_put_u32(uint8_t bytes[4], uint32_t value);
uint32_t frame_get_u32(const uint8_t bytes[4]);
