/* The service's side of the apply operation. */
#include "sandbox/apply.h"

#include "base/clock.h"
#include "base/util.h"
#include "sandbox/state.h"
#include "wire/messages.h"

static int send_step(struct wire_stream *stream, const struct apply_step *step, int64_t deadline,
                     struct error *err)
{
    struct chunk_ref expected = {0};
    if (step->before)
        expected = chunk_ref_of(buf_text(step->before), step->before->length);
    cleanup_buf struct buf head = {0};
    buf_put_number(&head, step->action, 1);
    buf_append(&head, expected.digest, sizeof expected.digest);
    buf_put_string(&head, step->path);
    if (buf_check(&head, err) < 0 ||
        wire_send(stream, MESSAGE_PATH, head.data, head.length, deadline, err) < 0)
        return -1;
    if (!step->after)
        return 0;
    for (size_t at = 0, length; at < step->after->length; at += length) {
        length = MIN(step->after->length - at, (size_t)FRAME_MAX_BYTES);
        if (wire_send(stream, MESSAGE_DATA, step->after->data + at, length, deadline, err) < 0)
            return -1;
    }
    return wire_send(stream, MESSAGE_END, NULL, 0, deadline, err);
}

static int apply(struct native_sandbox *sandbox, const struct apply_step *steps, size_t count,
                 struct error *err)
{
    int64_t deadline = clock_now_ms() + GUEST_SILENCE_MS;
    cleanup_stream struct wire_stream *stream = NULL;
    cleanup_buf struct buf answer = {0};
    if (message_start(lease_channel(sandbox->lease), MESSAGE_APPLY,
                      json_pack("{s:I}", "steps", (json_int_t)count), &stream, deadline, err) < 0)
        return -1;
    for (size_t i = 0; i < count; i++)
        if (send_step(stream, &steps[i], deadline, err) < 0)
            return -1;
    return message_expect(stream, MESSAGE_DONE, 8 * KIB, &answer, NULL, deadline, err);
}

int sandbox_apply(struct sandbox *handle, const struct apply_step *steps, size_t count,
                  struct error *err)
{
    struct native_sandbox *sandbox = native_sandbox_of(handle);
    return sandbox_checked(sandbox, apply(sandbox, steps, count, err), err);
}
