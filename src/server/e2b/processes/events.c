/* A process's events, from the guest's messages. */
#include "server/e2b/processes/events.h"

#include <ctype.h>
#include <endian.h>
#include <string.h>

#include "base/base64.h"
#include "base/clock.h"
#include "base/util.h"
#include "server/e2b/processes/exchange.h"

#define FRAME_HEAD_BYTES 5 /* Connect's */

static int send_event(struct rpc *rpc, const char *kind, json_t *body, struct error *err)
{
    return rpc_send(rpc, json_pack("{s:{s:o}}", "event", kind, body), err);
}

static int send_start(struct rpc *rpc, const struct buf *message, struct error *err)
{
    cleanup_json json_t *started = NULL;
    int64_t pid = 0;
    if (json_parse_object(message->data, message->length, &started, err) < 0 ||
        json_field_integer(started, "pid", 1, INT32_MAX, &pid, err) <= 0)
        return message_refuse(MESSAGE_EVENT, message, err);
    return send_event(rpc, "start", json_pack("{s:i}", "pid", (int)pid), err);
}

/* This frame is spelt out, since base64 needs no escapes, and each copy of the output counts. */
static int send_output(struct rpc *rpc, int type, const struct buf *message, struct error *err)
{
    const char *name = type == MESSAGE_STDOUT   ? "stdout"
                       : type == MESSAGE_STDERR ? "stderr"
                       : type == MESSAGE_DATA   ? "pty"
                                                : NULL;
    if (!name)
        return message_refuse(type, message, err);
    cleanup_buf struct buf frame = {0};
    buf_append(&frame, (char[FRAME_HEAD_BYTES]){0}, FRAME_HEAD_BYTES);
    buf_printf(&frame, "{\"event\":{\"data\":{\"%s\":\"", name);
    buf_reserve(&frame, message->length / 3 * 4 + 16);
    base64_append(&frame, message->data, message->length);
    buf_puts(&frame, "\"}}}");
    if (buf_check(&frame, err) < 0)
        return -1;
    uint32_t length = htobe32((uint32_t)(frame.length - FRAME_HEAD_BYTES));
    memcpy(frame.data + 1, &length, sizeof length);
    return http_write(rpc->call, frame.data, frame.length, err);
}

/* In the words of E2B's daemon, which programs match on. */
static void describe_status(int code, int signal_number, struct buf *out)
{
    const char *name = signal_number ? sigdescr_np(signal_number) : NULL;
    if (name)
        buf_printf(out, "signal: %c%s", islower(name[1]) ? tolower(name[0]) : name[0], name + 1);
    else if (signal_number)
        buf_printf(out, "signal: signal %d", signal_number);
    else
        buf_printf(out, "exit status %d", code);
}

static int send_end(struct rpc *rpc, const struct buf *message, struct error *err)
{
    cleanup_json json_t *done = NULL;
    int64_t code = -1;
    int64_t signal_number = 0;
    if (json_parse_object(message->data, message->length, &done, err) < 0 ||
        json_field_integer(done, "exit_code", 0, 255, &code, err) < 0 ||
        json_field_integer(done, "signal", 1, 127, &signal_number, err) < 0 ||
        (code >= 0) == (signal_number > 0))
        return message_refuse(MESSAGE_DONE, message, err);

    cleanup_buf struct buf status = {0};
    describe_status((int)code, (int)signal_number, &status);
    const char *why = json_get_text(done, "why");
    json_t *error = code ? json_sprintf("%s%s%s", buf_text(&status), *why ? ": " : "", why) : NULL;
    return send_event(rpc, "end",
                      json_pack("{s:i, s:b, s:s, s:o*}", "exitCode", (int)code, "exited", code >= 0,
                                "status", status.data, "error", error),
                      err);
}

int process_relay_events(struct rpc *rpc, json_t *order, struct error *err)
{
    cleanup_stream struct wire_stream *stream = NULL;
    cleanup_buf struct buf message = {0};
    /* A start waits for a snapshot that is being taken, however large. */
    if (exchange_begin(rpc, order, &stream, err) < 0 ||
        exchange_expect(rpc, stream, MESSAGE_EVENT, &message, NO_DEADLINE, err) < 0 ||
        send_start(rpc, &message, err) < 0)
        return -1;

    for (;;) {
        int ready = rpc_await(rpc, stream, err);
        if (ready < 0 || (!ready && send_event(rpc, "keepalive", json_object(), err) < 0))
            return -1;
        if (!ready)
            continue;
        int type = exchange_receive(rpc, stream, FRAME_MAX_BYTES, &message, NO_DEADLINE, err);
        if (type == MESSAGE_DONE)
            return send_end(rpc, &message, err);
        if (type < 0 || send_output(rpc, type, &message, err) < 0)
            return -1;
    }
}
