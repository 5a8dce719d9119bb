/* One cell, from the service's side. The guest is not trusted: each bound is checked again here,
 * and only known fields of known types reach the reply. */
#include "sandbox/execute.h"

#include <string.h>

#include "base/clock.h"
#include "base/util.h"
#include "sandbox/text_stream.h"
#include "wire/messages.h"
#include "wire/tool_calls.h"

/* How long past the cell's own deadline the guest may take to kill it and report. */
#define GUEST_PATIENCE_MS 20000

static const char *const stream_names[2] = {"stdout", "stderr"};

struct execution {
    const struct caller *caller;
    bool in_context;
    size_t event_count;
    struct text_stream streams[2];
    size_t output_room[2];
    bool cut[2];
    struct buf text[2];
    size_t result_room;
    size_t result_count;
    json_t *results;
    json_t *notices;
    const struct tool_port *tools;
    int64_t tool_calls_left;
    bool piece_is_out; /* of an answer, and the guest has not yet acknowledged it */
};

static void execution_free(struct execution *run)
{
    buf_free(&run->text[0]);
    buf_free(&run->text[1]);
    json_decref(run->results);
    json_decref(run->notices);
}

static int broke_a_bound(struct error *err)
{
    return error_set(err, ERROR_LOST, "the guest sent more than it may");
}

static json_t *take_text(struct execution *run, int which)
{
    struct buf *text = &run->text[which];
    json_t *string = text->failed ? NULL : json_stringn_nocheck(buf_text(text), text->length);
    buf_truncate(text, 0);
    return string;
}

/* Takes `text`, which is NULL for lack of memory. */
static void send_text(struct execution *run, int which, json_t *text)
{
    json_t *event = json_pack("{s:s, s:o}", "type", stream_names[which], "text", text);
    if (event)
        run->caller->on_event(run->caller->context, event);
    run->text[which].failed |= !event;
}

static void pass_text_on(struct execution *run, int which)
{
    if (run->caller->on_event && run->text[which].length)
        send_text(run, which, take_text(run, which));
}

static int on_output(struct execution *run, int which, const struct buf *message, struct error *err)
{
    if (message->length > run->output_room[which])
        return broke_a_bound(err);
    run->output_room[which] -= message->length;
    struct text_stream *stream = &run->streams[which];
    if (run->caller->on_event && text_stream_pass(stream, message->data, message->length))
        send_text(run, which, json_stringn_nocheck(message->data, message->length));
    else
        text_stream_add(stream, message->data, message->length, &run->text[which]);
    pass_text_on(run, which);
    return 0;
}

static int on_cut(struct execution *run, const struct buf *message, struct error *err)
{
    cleanup_json json_t *cut = NULL;
    int64_t number = 1;
    int64_t bytes = 0;
    if (message_object(message, &cut, err) < 0 ||
        json_field_integer(cut, "stream", 1, 2, &number, err) < 0 ||
        json_field_integer(cut, "bytes", 0, INT64_MAX, &bytes, err) < 0 || run->cut[number - 1])
        return broke_a_bound(err);
    int which = (int)number - 1;
    run->cut[which] = true;
    text_stream_cut(&run->streams[which], bytes, &run->text[which]);
    pass_text_on(run, which);
    return 0;
}

static void copy_strings(json_t *to, const json_t *from, const char *const names[], size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (json_is_string(json_object_get(from, names[i])))
            json_object_set(to, names[i], json_object_get(from, names[i]));
}

static int on_result(struct execution *run, const struct buf *message, struct error *err)
{
    static const char *const formats[] = {"text", "html", "markdown", "latex", "svg",
                                          "png",  "jpeg", "pdf",      "json"};
    static const char *const context_formats[] = {"javascript", "data", "chart", "extra"};
    if (message->length > run->result_room || ++run->result_count > MESSAGE_MAX_RESULTS)
        return broke_a_bound(err);
    run->result_room -= message->length;

    /* User code can write to its kernel's socket. That should not cost it the rest of its reply. */
    cleanup_json json_t *given = NULL;
    if (message_object(message, &given, err) < 0)
        return 0;
    const struct caller *caller = run->caller;
    json_t *result = caller->on_event ? json_pack("{s:s}", "type", "result") : json_object();
    if (!result)
        return error_no_memory(err);
    copy_strings(result, given, formats, ARRAY_SIZE(formats));
    if (run->in_context)
        copy_strings(result, given, context_formats, ARRAY_SIZE(context_formats));
    json_object_set_new(result, "is_main_result",
                        json_boolean(json_is_true(json_object_get(given, "is_main_result"))));
    if (caller->on_event)
        caller->on_event(caller->context, result);
    else
        json_array_append_new(run->results, result);
    return 0;
}

/* Takes `event`, which may be the NULL of a failed json_pack. */
static int pass_on(const struct execution *run, json_t *event, struct error *err)
{
    if (!event)
        return error_no_memory(err);
    run->caller->on_event(run->caller->context, event);
    return 0;
}

static int on_progress(struct execution *run, const struct buf *message, struct error *err)
{
    cleanup_json json_t *given = NULL;
    if (!run->in_context || ++run->event_count > 2 || message_object(message, &given, err) < 0)
        return broke_a_bound(err);
    json_int_t count = json_get_integer(given, "execution_count");
    return pass_on(run,
                   run->event_count == 1
                       ? json_pack("{s:s}", "type", "accepted")
                       : json_pack("{s:s, s:I}", "type", "started", "execution_count", count),
                   err);
}

static int on_notice(struct execution *run, const struct buf *message, struct error *err)
{
    if (json_array_size(run->notices) == MESSAGE_MAX_NOTICES || message->length > ERROR_MESSAGE_MAX)
        return broke_a_bound(err);
    cleanup_json json_t *text = json_text(message->data, message->length);
    json_array_append(run->notices, text);
    return run->in_context
               ? pass_on(run, json_pack("{s:s, s:O}", "type", "notice", "text", text), err)
               : 0;
}

static int on_tool_call(struct execution *run, const struct buf *message, struct error *err)
{
    if (run->tool_calls_left-- <= 0 || message->length > TOOL_CALL_MAX_BYTES)
        return broke_a_bound(err);
    return run->tools->take_call(run->tools->context, message, err);
}

static int on_piece_taken(struct execution *run, struct error *err)
{
    if (!run->piece_is_out)
        return broke_a_bound(err);
    run->piece_is_out = false;
    return 0;
}

static int send_piece(struct execution *run, struct wire_stream *stream, int64_t deadline_ms,
                      struct error *err)
{
    cleanup_buf struct buf piece = {0};
    if (!run->tools || run->piece_is_out)
        return 0;
    if (run->tools->give_piece(run->tools->context, &piece, err) < 0)
        return -1;
    run->piece_is_out = piece.length > 0;
    return piece.length
               ? wire_send(stream, MESSAGE_DATA, piece.data, piece.length, deadline_ms, err)
               : 0;
}

static int on_message(struct execution *run, int type, const struct buf *message, struct error *err)
{
    switch (type) {
    case MESSAGE_STDOUT:
    case MESSAGE_STDERR:
        return on_output(run, type == MESSAGE_STDERR, message, err);
    case MESSAGE_CUT:
        return on_cut(run, message, err);
    case MESSAGE_RESULT:
        return on_result(run, message, err);
    case MESSAGE_NOTICE:
        return on_notice(run, message, err);
    case MESSAGE_EVENT:
        return run->tools ? on_tool_call(run, message, err) : on_progress(run, message, err);
    case MESSAGE_DATA:
        return on_piece_taken(run, err);
    default:
        return message_refuse(type, message, err);
    }
}

static json_t *error_of(const json_t *done)
{
    static const char *const fields[] = {"name", "value", "traceback"};
    json_t *error = json_pack("{s:s, s:s, s:s}", "name", "Error", "value", "", "traceback", "");
    copy_strings(error, json_object_get(done, "error"), fields, ARRAY_SIZE(fields));
    return error;
}

static json_t *names_in(const json_t *done, const char *field)
{
    json_t *given = json_object_get(done, field);
    json_t *files = json_array();
    for (size_t i = 0; i < MIN(json_array_size(given), MESSAGE_MAX_FILES); i++)
        if (json_c_string(json_array_get(given, i)))
            json_array_append(files, json_array_get(given, i));
    return files;
}

static int make_reply(struct execution *run, const struct buf *message, json_t **out,
                      struct error *err)
{
    static const char *const statuses[] = {"ok", "error", "timeout", "killed"};
    cleanup_json json_t *done = NULL;
    const char *status = "";
    size_t known = 0;
    if (message->length <= MESSAGE_DONE_MAX_BYTES && message_object(message, &done, err) == 0)
        json_field_string(done, "status", &status, err);
    while (known < ARRAY_SIZE(statuses) && strcmp(status, statuses[known]) != 0)
        known++;
    if (known == ARRAY_SIZE(statuses))
        return error_set(err, ERROR_LOST, "the guest did not say how the code ended");

    cleanup_json json_t *reply = json_pack("{s:s}", "status", status);
    int failed = 0;
    for (int which = 0; which < 2; which++) {
        text_stream_end(&run->streams[which], &run->text[which]);
        pass_text_on(run, which);
        failed |= run->text[which].failed;
        if (!run->caller->on_event)
            failed |= json_object_set_new(reply, stream_names[which], take_text(run, which));
    }
    bool truncated = run->cut[0] || run->cut[1] || json_is_true(json_object_get(done, "truncated"));
    failed |= json_object_set_new(reply, "truncated", json_boolean(truncated));
    if (json_is_integer(json_object_get(done, "exit_code")))
        failed |= json_object_set(reply, "exit_code", json_object_get(done, "exit_code"));
    if (!run->caller->on_event)
        failed |= json_object_set(reply, "results", run->results);
    failed |= json_object_set_new(reply, "error", known ? error_of(done) : json_null());
    failed |= json_object_set_new(reply, "files", names_in(done, "files"));
    failed |= json_object_set_new(reply, "lost", names_in(done, "lost"));
    failed |= json_object_set(reply, "notices", run->notices);
    if (failed)
        return error_no_memory(err);
    *out = TAKE(reply);
    return 0;
}

/* Waits for the guest's next message, and meanwhile passes on the answers of tools and the caller's
 * going away. */
static int await_message(struct execution *run, struct wire_stream *stream, int *cancel_fd,
                         int64_t patience_ms, int64_t *deadline_ms, struct error *err)
{
    const struct caller *caller = run->caller;
    for (;;) {
        if (send_piece(run, stream, *deadline_ms, err) < 0)
            return -1;
        struct pollfd fds[] = {
            {wire_stream_fd(stream), POLLIN, 0},
            {*cancel_fd, POLLRDHUP, 0},
            {run->tools && !run->piece_is_out ? run->tools->answered_fd : -1, POLLIN, 0},
        };
        int64_t until = caller->on_wait ? caller->on_wait(caller->context) : NO_DEADLINE;
        if (clock_now_ms() >= *deadline_ms ||
            clock_poll(fds, ARRAY_SIZE(fds), MIN(until, *deadline_ms)) < 0)
            return error_set(err, ERROR_TIMEOUT, "the guest did not report in time");
        if (fds[1].revents) {
            *cancel_fd = -1;
            *deadline_ms = MIN(*deadline_ms, clock_now_ms() + patience_ms);
            if (wire_send(stream, MESSAGE_INTERRUPT, NULL, 0, *deadline_ms, err) < 0)
                return -1;
        }
        if (fds[0].revents)
            return 0;
    }
}

int sandbox_execute(struct wire_channel *channel, const struct run_request *request,
                    const struct caller *caller, json_t **reply, struct error *err)
{
    size_t output = (size_t)json_get_integer(request->message, "output_bytes");
    size_t results = (size_t)json_get_integer(request->message, "result_bytes");
    __attribute__((cleanup(execution_free))) struct execution run = {
        .caller = caller,
        .in_context = caller->on_event && json_object_get(request->message, "context"),
        .output_room = {output, output},
        .result_room = results,
        .tools = request->tools,
        .tool_calls_left = json_get_integer(request->message, "tool_calls"),
        .results = json_array(),
        .notices = json_array()};
    int64_t deadline = clock_now_ms() + request->timeout_ms + GUEST_PATIENCE_MS;
    cleanup_stream struct wire_stream *stream = NULL;
    if (message_start(channel, MESSAGE_RUN, json_incref(request->message), &stream, deadline, err) <
        0)
        return -1;
    if (caller->on_event)
        caller->on_event(caller->context, NULL);

    /* A kernel that is loading its variables hears of an interrupt only afterwards. */
    int64_t patience =
        GUEST_PATIENCE_MS + request->timeout_ms - json_get_integer(request->message, "timeout_ms");
    cleanup_buf struct buf message = {0};
    size_t limit = MAX(MAX(output, results), MESSAGE_DONE_MAX_BYTES);
    for (int cancel_fd = caller->cancel_fd;;) {
        if (await_message(&run, stream, &cancel_fd, patience, &deadline, err) < 0)
            return -1;
        int type = wire_receive(stream, limit, &message, deadline, err);
        if (type == MESSAGE_DONE)
            return make_reply(&run, &message, reply, err);
        if (type < 0 || on_message(&run, type, &message, err) < 0)
            return -1;
    }
}
