/* The calls that make, list and end contexts. The guest keeps them. */
#include "wire/contexts.h"

#include <string.h>

#include "base/clock.h"
#include "base/util.h"
#include "server/e2b/interpreter/interpreter.h"
#include "wire/messages.h"

/* A restart waits for a snapshot that is being taken. */
#define GUEST_PATIENCE_MS 120000
#define ANSWER_MAX_BYTES MIB

static int exchange(struct wire_channel *channel, json_t *request, json_t **answer,
                    struct error *err)
{
    int64_t deadline = clock_now_ms() + GUEST_PATIENCE_MS;
    cleanup_stream struct wire_stream *stream = NULL;
    cleanup_buf struct buf message = {0};
    if (message_start(channel, MESSAGE_CONTEXT, json_incref(request), &stream, deadline, err) < 0 ||
        message_expect(stream, MESSAGE_DONE, ANSWER_MAX_BYTES, &message, NULL, deadline, err) < 0)
        return -1;
    if (message_object(&message, answer, err) < 0)
        return error_set(err, ERROR_LOST, "the guest's answer is malformed");
    return 0;
}

/* Takes `request`. The caller owns *answer. */
static int ask_guest(const struct e2b *e2b, struct http_call *call, json_t *request,
                     json_t **answer, struct error *err)
{
    cleanup_json json_t *owned = request;
    struct stay stay;
    if (e2b_stay(e2b, call, &stay, err) < 0)
        return -1;
    return stay_end(&stay, exchange(stay.channel, owned, answer, err), err);
}

static json_t *describe(const json_t *context)
{
    return json_pack("{s:s, s:s, s:s}", "id", json_get_text(context, "id"), "language",
                     json_get_text(context, "language"), "cwd", json_get_text(context, "cwd"));
}

int interpreter_list_contexts(void *context, struct http_call *call, struct error *err)
{
    cleanup_json json_t *answer = NULL;
    if (ask_guest(context, call, json_pack("{s:s}", "op", "list"), &answer, err) < 0)
        return -1;
    const json_t *given = json_object_get(answer, "contexts");
    cleanup_json json_t *list = json_array();
    for (size_t i = 0; i < MIN(json_array_size(given), CONTEXTS_MAX); i++)
        if (json_array_append_new(list, describe(json_array_get(given, i))) < 0)
            return error_no_memory(err);
    return http_reply_json(call, 200, list, err);
}

int interpreter_create_context(void *context, struct http_call *call, struct error *err)
{
    cleanup_json json_t *body = NULL;
    cleanup_json json_t *answer = NULL;
    const char *language;
    const char *cwd = "";
    if (http_body_json(call, &body, err) < 0 ||
        interpreter_read_language(body, &language, err) < 0 ||
        json_field_string(body, "cwd", &cwd, err) < 0)
        return -1;
    if (strlen(cwd) > CONTEXT_CWD_MAX_BYTES)
        return error_set(err, ERROR_INVALID, "\"cwd\" is longer than %d bytes",
                         CONTEXT_CWD_MAX_BYTES);
    json_t *request = json_pack("{s:s, s:s, s:s}", "op", "create", "language", language, "cwd",
                                *cwd ? cwd : SANDBOX_HOME);
    if (ask_guest(context, call, request, &answer, err) < 0)
        return -1;
    cleanup_json json_t *created = describe(answer);
    return http_reply_json(call, 200, created, err);
}

static int end_context(const struct e2b *e2b, struct http_call *call, const char *op,
                       struct error *err)
{
    cleanup_json json_t *answer = NULL;
    json_t *request = json_pack("{s:s, s:o}", "op", op, "id", json_ctext(http_param(call, "id")));
    if (ask_guest(e2b, call, request, &answer, err) < 0)
        return -1;
    return http_reply_json(call, 200, json_null(), err);
}

int interpreter_restart_context(void *context, struct http_call *call, struct error *err)
{
    return end_context(context, call, "restart", err);
}

int interpreter_delete_context(void *context, struct http_call *call, struct error *err)
{
    return end_context(context, call, "delete", err);
}
