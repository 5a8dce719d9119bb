/* Connect's frames and error codes. */
#include "http/connect.h"

#define HEAD_BYTES 5
#define FLAG_END 2

static const struct {
    const char *code;
    unsigned status;
} failures[ERROR_KIND_COUNT] = {
    [ERROR_INTERNAL] = {"internal", 500},
    [ERROR_INVALID] = {"invalid_argument", 400},
    [ERROR_UNAUTHORIZED] = {"unauthenticated", 401},
    [ERROR_FORBIDDEN] = {"permission_denied", 403},
    [ERROR_NOT_FOUND] = {"not_found", 404},
    [ERROR_GONE] = {"unavailable", 503},
    [ERROR_DAMAGED] = {"data_loss", 500},
    [ERROR_CONFLICT] = {"already_exists", 409},
    [ERROR_TOO_LARGE] = {"invalid_argument", 400},
    [ERROR_BUSY] = {"resource_exhausted", 429},
    [ERROR_UNAVAILABLE] = {"unavailable", 503},
    [ERROR_LOST] = {"internal", 500},
    [ERROR_TIMEOUT] = {"deadline_exceeded", 504},
    [ERROR_CANCELLED] = {"canceled", 499},
};

void connect_put_frame(struct buf *out, enum connect_frame kind, const json_t *message)
{
    size_t start = out->length;
    buf_append(out, (char[HEAD_BYTES]){kind == CONNECT_END ? FLAG_END : 0}, HEAD_BYTES);
    json_append(out, message);
    size_t length = out->length - start - HEAD_BYTES;
    for (size_t i = 1; i < HEAD_BYTES && !out->failed; i++)
        out->data[start + i] = (char)(length >> (8 * (HEAD_BYTES - 1 - i)));
}

int connect_take_frame(struct buf *input, size_t limit, json_t **message, struct error *err)
{
    if (input->length < HEAD_BYTES)
        return CONNECT_INCOMPLETE;
    const unsigned char *head = (const unsigned char *)input->data;
    size_t length = 0;
    for (size_t i = 1; i < HEAD_BYTES; i++)
        length = length << 8 | head[i];
    if (head[0] & ~FLAG_END)
        return error_set(err, ERROR_INVALID, "a Connect frame has the flags %d; send plain JSON",
                         head[0]);
    if (length > limit)
        return error_set(err, ERROR_TOO_LARGE, "a Connect frame is larger than %zu bytes", limit);
    if (input->length < HEAD_BYTES + length)
        return CONNECT_INCOMPLETE;

    enum connect_frame kind = head[0] ? CONNECT_END : CONNECT_MESSAGE;
    if (json_parse_request(head + HEAD_BYTES, length, message, err) < 0)
        return error_wrap(err, "a Connect frame");
    buf_consume(input, HEAD_BYTES + length);
    return (int)kind;
}

json_t *connect_describe(const struct error *failure)
{
    return json_pack("{s:s, s:o}", "code", failures[failure->kind].code, "message",
                     json_ctext(failure->message));
}

unsigned connect_status(const struct error *failure)
{
    return failures[failure->kind].status;
}
