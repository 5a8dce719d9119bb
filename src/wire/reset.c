/* The service's side of a reset in place. */
#include "wire/reset.h"

#include <string.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/util.h"

#define EVIDENCE_MAX_BYTES (64 * KIB)

const char *const reset_step_names[RESET_STEP_COUNT] = {
    [RESET_PROCESSES] = "processes", [RESET_FILES] = "files",     [RESET_IPC] = "ipc",
    [RESET_KEYRINGS] = "keyrings",   [RESET_SOCKETS] = "sockets",
};

struct visit {
    reset_dialler *dial;
    void *context;
    int64_t deadline_ms;
};

int reset_check_evidence(const json_t *evidence, const char *nonce, struct error *err)
{
    if (strcmp(json_get_text(evidence, "nonce"), nonce) != 0)
        return error_set(err, ERROR_DAMAGED, "the worker's evidence is not of this reset");
    if (!json_is_false(json_object_get(evidence, "used")))
        return error_set(err, ERROR_DAMAGED, "the worker has been used since its reset");
    for (size_t i = 0; i < RESET_STEP_COUNT; i++) {
        const json_t *step =
            json_object_get(json_object_get(evidence, "steps"), reset_step_names[i]);
        if (!json_is_true(json_object_get(step, "clean")))
            return error_set(err, ERROR_DAMAGED, "the worker is not proved clean of %s: %.500s",
                             reset_step_names[i],
                             step ? json_get_text(step, "why") : "it did not look");
    }
    return 0;
}

static int dial_patiently(const struct visit *visit, struct error *err)
{
    int fd;
    do
        fd = visit->dial(visit->context, err);
    while (fd < 0 && err->kind == ERROR_TIMEOUT && clock_now_ms() < visit->deadline_ms);
    return fd;
}

static void close_channel(struct wire_channel **channel)
{
    wire_close(*channel);
}

/* Sends one request on a channel of its own. Returns the type of the answer, or 0 if the channel
 * ended instead. Takes the reference to `request`. */
static int ask(const struct visit *visit, uint8_t type, json_t *request, struct buf *answer,
               struct error *err)
{
    cleanup_json json_t *owned = request;
    __attribute__((cleanup(close_channel))) struct wire_channel *channel = NULL;
    cleanup_stream struct wire_stream *stream = NULL;
    int fd = dial_patiently(visit, err);
    if (fd < 0 || wire_connect(fd, visit->deadline_ms, NULL, NULL, &channel, err) < 0 ||
        message_start(channel, type, TAKE(owned), &stream, visit->deadline_ms, err) < 0)
        return -1;
    int answered = wire_receive(stream, EVIDENCE_MAX_BYTES, answer, visit->deadline_ms, err);
    return answered < 0 && err->kind == ERROR_LOST ? 0 : answered;
}

static int not_proved(int type, const struct buf *answer, struct error *err)
{
    message_refuse(type, answer, err);
    err->kind = ERROR_DAMAGED;
    return error_wrap(err, "reset the worker");
}

int reset_worker(reset_dialler *dial, void *context, int64_t deadline_ms, struct error *err)
{
    const struct visit visit = {dial, context, deadline_ms};
    cleanup_buf struct buf answer = {0};
    cleanup_json json_t *evidence = NULL;
    char nonce[RESET_NONCE_SIZE];
    if (random_hex(nonce, sizeof nonce, err) < 0)
        return -1;

    int type = ask(&visit, MESSAGE_RESET, json_pack("{s:s}", "nonce", nonce), &answer, err);
    if (type != 0)
        return type < 0 ? -1 : not_proved(type, &answer, err);
    type = ask(&visit, MESSAGE_EVIDENCE, json_object(), &answer, err);
    if (type <= 0)
        return -1;
    if (type != MESSAGE_DONE || json_parse_object(answer.data, answer.length, &evidence, err) < 0)
        return not_proved(type, &answer, err);
    return reset_check_evidence(evidence, nonce, err) < 0 ? -1 : dial_patiently(&visit, err);
}
