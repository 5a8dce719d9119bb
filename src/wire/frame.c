/* Frame headers. */
#include "wire/frame.h"

#include <stdbool.h>

void frame_put_u32(uint8_t bytes[4], uint32_t value)
{
    for (int i = 0; i < 4; i++)
        bytes[i] = (uint8_t)(value >> 8 * i);
}

uint32_t frame_get_u32(const uint8_t bytes[4])
{
    return bytes[0] | (uint32_t)bytes[1] << 8 | (uint32_t)bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

void frame_encode(const struct frame_header *header, uint8_t bytes[FRAME_HEADER_BYTES])
{
    frame_put_u32(bytes, header->length);
    frame_put_u32(bytes + 4, header->stream);
    frame_put_u32(bytes + 8, header->type | (uint32_t)header->flags << 8);
}

static bool well_formed(const struct frame_header *header)
{
    if ((header->type == FRAME_HELLO) != (header->stream == 0))
        return false;
    if (header->type >= FRAME_FIRST_MESSAGE)
        return header->length <= FRAME_MAX_BYTES &&
               (header->flags == 0 || (header->flags == FRAME_MORE && header->length > 0));
    if (header->type == FRAME_HELLO || header->type == FRAME_CREDIT)
        return header->length == 4 && !header->flags;
    return (header->type == FRAME_OPEN || header->type == FRAME_CLOSE) && !header->length &&
           !header->flags;
}

int frame_decode(const uint8_t bytes[FRAME_HEADER_BYTES], struct frame_header *header,
                 struct error *err)
{
    *header =
        (struct frame_header){frame_get_u32(bytes), frame_get_u32(bytes + 4), bytes[8], bytes[9]};
    if (bytes[10] || bytes[11] || !well_formed(header))
        return error_set(err, ERROR_LOST, "malformed frame (type %u, %u bytes)", header->type,
                         header->length);
    return 0;
}
