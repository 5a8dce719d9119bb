/* The table of operations, and their threads. */
#include "guest/dispatch.h"

#include <string.h>

#include "base/clock.h"
#include "base/thread.h"
#include "base/util.h"
#include "guest/pod/start.h"
#include "wire/reset.h"

/* Under load the first call follows at once, and a standby would only delay it. */
#define IDLE_BEFORE_STANDBY_MS 5

static const struct {
    int type;
    guest_operation *perform;
} operations[] = {
    {MESSAGE_RUN, guest_run},
    {MESSAGE_PUT, guest_put},
    {MESSAGE_GET, guest_get},
    {MESSAGE_ATTACH, guest_attach},
    {MESSAGE_RESTORE, guest_restore},
    {MESSAGE_SNAPSHOT, guest_snapshot},
    {MESSAGE_WRITE, guest_write},
    {MESSAGE_READ, guest_read},
    {MESSAGE_REMOVE, guest_remove},
    {MESSAGE_TERMINAL, guest_terminal},
    {MESSAGE_USAGE, guest_usage},
    {MESSAGE_PROCESS, guest_process},
    {MESSAGE_FILESYSTEM, guest_filesystem},
    {MESSAGE_CONTEXT, guest_context},
    {MESSAGE_DIAL, guest_dial},
    {MESSAGE_APPLY, guest_apply},
    {MESSAGE_EGRESS, guest_egress},
    {MESSAGE_RESET, guest_reset},
    {MESSAGE_EVIDENCE, guest_evidence},
};

struct call {
    struct guest *guest;
    struct wire_stream *stream;
};

static int perform(const struct call *call, struct error *err)
{
    cleanup_buf struct buf message = {0};
    cleanup_json json_t *request = NULL;
    int type = wire_receive(call->stream, MESSAGE_REQUEST_MAX_BYTES, &message, NO_DEADLINE, err);
    if (type < 0 || json_parse_object(message.data, message.length, &request, err) < 0)
        return -1;
    buf_free(&message);
    if (call->guest->pod && pod_admit(call->guest->pod, type, err) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_SIZE(operations); i++)
        if (operations[i].type == type)
            return operations[i].perform(call->guest, call->stream, request, err);
    return error_set(err, ERROR_INTERNAL, "the guest has no operation %d", type);
}

static void serve(struct call call)
{
    struct error err;
    if (perform(&call, &err) < 0)
        message_send_failure(call.stream, &err);
    wire_stream_close(&call.stream);
}

static void *call_main(void *argument)
{
    cleanup_free struct call *call = argument;
    serve(*call);
    return NULL;
}

/* Reading a process's output takes this much, and each new page is a fault. */
__attribute__((noinline)) static void touch_stack(void)
{
    char room[FRAME_MAX_BYTES + 16 * KIB];
    explicit_bzero(room, sizeof room);
}

static bool arrives_by(struct first_call *first, int64_t deadline_ms)
{
    while (!first->stream && clock_cond_wait(&first->arrived, &first->mutex, deadline_ms))
        continue;
    return first->stream != NULL;
}

static struct wire_stream *await_first(struct guest *guest)
{
    struct first_call *first = &guest->first_call;
    /* The lock holds back every stream, so no standby is started beside the user's code. */
    SCOPED_LOCK(&first->mutex);
    if (!guest->pod && !arrives_by(first, clock_now_ms() + IDLE_BEFORE_STANDBY_MS)) {
        spawner_start_standby(&guest->spawner);
        touch_stack();
    }
    arrives_by(first, NO_DEADLINE);
    return first->stream;
}

/* It serves one call, as every thread does: an operation may change its thread's credentials. */
static void *first_main(void *guest)
{
    serve((struct call){guest, await_first(guest)});
    return NULL;
}

int dispatch_start(struct guest *guest, struct error *err)
{
    guest->first_call = (struct first_call){.mutex = PTHREAD_MUTEX_INITIALIZER};
    clock_cond_init(&guest->first_call.arrived);
    return thread_start(NULL, first_main, guest, err);
}

static bool hand_to_first(struct first_call *first, struct wire_stream *stream)
{
    SCOPED_LOCK(&first->mutex);
    if (first->stream)
        return false;
    first->stream = stream;
    pthread_cond_signal(&first->arrived);
    return true;
}

void dispatch_stream(void *guest, struct wire_stream *stream)
{
    if (hand_to_first(&((struct guest *)guest)->first_call, stream))
        return;
    struct error err;
    struct call *call = malloc(sizeof *call);
    if (call)
        *call = (struct call){guest, stream};
    if (!call || thread_start(NULL, call_main, call, &err) < 0) {
        free(call);
        wire_stream_close(&stream);
    }
}
