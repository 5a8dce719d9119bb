/* Forwarding bounded output. */
#include "guest/capture.h"

#include <string.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/util.h"

struct capture capture_make(struct wire_stream *stream, uint8_t type, size_t bound)
{
    return (struct capture){
        .stream = stream, .type = type, .head_room = bound - bound / 4, .tail_size = bound / 4};
}

void capture_free(struct capture *capture)
{
    free(TAKE(capture->ring));
}

static int send_bytes(const struct capture *capture, const char *data, size_t length,
                      struct error *err)
{
    return length && capture->stream
               ? wire_send(capture->stream, capture->type, data, length, NO_DEADLINE, err)
               : 0;
}

static int take(struct capture *capture, const char *data, size_t length, struct error *err)
{
    size_t head = MIN(length, capture->head_room);
    capture->head_room -= head;
    if (send_bytes(capture, data, head, err) < 0)
        return -1;

    for (size_t done = head; capture->stream && done < length;) {
        if (!capture->ring && !(capture->ring = malloc(capture->tail_size)))
            return error_no_memory(err);
        size_t at = capture->beyond % capture->tail_size;
        size_t step = MIN(length - done, capture->tail_size - at);
        memcpy(capture->ring + at, data + done, step);
        capture->beyond += step;
        done += step;
    }
    return 0;
}

int capture_drain(struct capture *capture, int pipe, struct error *err)
{
    char chunk[FRAME_MAX_BYTES];
    int waiting = 0;
    ioctl(pipe, FIONREAD, &waiting);
    do {
        ssize_t got = read(pipe, chunk, sizeof chunk);
        capture->at_end = got == 0;
        if (got <= 0)
            break;
        if (take(capture, chunk, (size_t)got, err) < 0)
            return -1;
        waiting -= (int)got;
    } while (waiting > 0);
    return 0;
}

int capture_finish(struct capture *capture, struct error *err)
{
    if (capture->beyond <= capture->tail_size)
        return send_bytes(capture, capture->ring, capture->beyond, err);

    json_t *cut = json_pack("{s:i, s:I}", "stream", capture->type == MESSAGE_STDOUT ? 1 : 2,
                            "bytes", (json_int_t)(capture->beyond - capture->tail_size));
    size_t oldest = capture->beyond % capture->tail_size;
    if (message_send_json(capture->stream, MESSAGE_CUT, cut, NO_DEADLINE, err) < 0 ||
        send_bytes(capture, capture->ring + oldest, capture->tail_size - oldest, err) < 0)
        return -1;
    return send_bytes(capture, capture->ring, oldest, err);
}
