/* Sending and reading the messages that every operation shares. */
#include "wire/messages.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/util.h"

int message_send_json(struct wire_stream *stream, uint8_t type, json_t *value, int64_t deadline_ms,
                      struct error *err)
{
    cleanup_buf struct buf text = {0};
    json_append(&text, value);
    json_decref(value);
    if (buf_check(&text, err) < 0)
        return -1;
    return wire_send(stream, type, text.data, text.length, deadline_ms, err);
}

void message_send_notice(struct wire_stream *stream, const char *fmt, ...)
{
    char text[ERROR_MESSAGE_MAX];
    va_list args;
    va_start(args, fmt);
    vsnprintf(text, sizeof text, fmt, args);
    va_end(args);
    struct error ignored;
    wire_send(stream, MESSAGE_NOTICE, text, strlen(text), NO_DEADLINE, &ignored);
}

void message_send_failure(struct wire_stream *stream, const struct error *failure)
{
    json_t *value = json_pack("{s:i, s:o}", "kind", (int)failure->kind, "message",
                              json_ctext(failure->message));
    struct error ignored;
    message_send_json(stream, MESSAGE_FAILED, value, NO_DEADLINE, &ignored);
}

int message_object(const struct buf *message, json_t **out, struct error *err)
{
    if (json_weight(message->data, message->length) > MAX(message->length, MIB))
        return error_set(err, ERROR_LOST, "the peer sent a message with too many values");
    return json_parse_object(message->data, message->length, out, err);
}

int message_refuse(int type, const struct buf *message, struct error *err)
{
    cleanup_json json_t *failure = NULL;
    int64_t kind = ERROR_LOST;
    const char *text = "";
    if (type != MESSAGE_FAILED || message->length > FRAME_MAX_BYTES ||
        json_parse_object(message->data, message->length, &failure, err) < 0 ||
        json_field_integer(failure, "kind", 0, ERROR_KIND_COUNT - 1, &kind, err) < 0 ||
        json_field_string(failure, "message", &text, err) < 0)
        return error_set(err, ERROR_LOST, "the peer sent an unexpected message (type %d)", type);

    /* A guest may blame the request. It does not get to say that a key is bad or the pool busy. */
    bool request_at_fault =
        kind == ERROR_INVALID || kind == ERROR_TOO_LARGE || kind == ERROR_NOT_FOUND;
    return error_set(err, request_at_fault ? (enum error_kind)kind : ERROR_LOST, "%s", text);
}

int message_expect(struct wire_stream *stream, int wanted, size_t limit, struct buf *out,
                   json_t *notices, int64_t deadline_ms, struct error *err)
{
    for (size_t count = 0;; count++) {
        /* A failure must fit, however short the wanted message is. */
        int type = wire_receive(stream, MAX(limit, FRAME_MAX_BYTES), out, deadline_ms, err);
        if (type < 0 || (type == wanted && out->length <= limit))
            return type < 0 ? -1 : 0;
        if (type != MESSAGE_NOTICE || !notices || count == MESSAGE_MAX_NOTICES)
            return message_refuse(type, out, err);
        json_array_append_new(notices, json_text(out->data, MIN(out->length, ERROR_MESSAGE_MAX)));
    }
}

int message_start(struct wire_channel *channel, uint8_t type, json_t *request,
                  struct wire_stream **stream, int64_t deadline_ms, struct error *err)
{
    cleanup_json json_t *owned = request;
    if (wire_stream_open(channel, stream, err) < 0)
        return -1;
    return message_send_json(*stream, type, TAKE(owned), deadline_ms, err);
}
