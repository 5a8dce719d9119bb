/* A command, by process.Process. It runs under supervise.sh, which says why. */
#include <stdio.h>
#include <string.h>

#include "base/base64.h"
#include "base/clock.h"
#include "base/embed.h"
#include "base/random.h"
#include "base/util.h"
#include "http/connect.h"
#include "sandbox/e2b/call.h"
#include "sandbox/e2b/output.h"
#include "wire/messages.h"

#define EVENT_MAX_BYTES (4 * MIB)
/* For a command that has been told to stop, to be heard of. */
#define STOP_PATIENCE_MS 10000

/* It begins with a byte that no text has, so that text is never held back as its possible start. */
#define MARK_BYTES 33
#define STATUS_DIGITS 3

extern const struct embedded_file supervise_script[];

struct process {
    struct remote_sandbox *sandbox;
    struct output *output;
    char mark[MARK_BYTES + 1];
    struct buf input;
    struct buf held[2]; /* of each pipe, what may be the start of the mark */
    bool marked[2];
    int64_t pid;        /* or 0 */
    int64_t give_up_ms; /* 0 until it must stop */
    bool signalled;
    bool ended;
};

static void process_free(struct process *process)
{
    buf_free(&process->input);
    buf_free(&process->held[0]);
    buf_free(&process->held[1]);
}

static void note_exit(struct output *output, int code)
{
    char text[16];
    snprintf(text, sizeof text, "%d", code);
    output->has_exit_code = true;
    output->exit_code = code;
    if (code)
        output_error(output, "ExitStatus", text, "");
}

/* How many bytes come before the mark, or before what could yet become it. */
static size_t before_mark(const struct buf *held, const char *mark)
{
    const char *start = buf_text(held);
    const char *end = start + held->length;
    const char *at = start;
    while ((at = memchr(at, *mark, (size_t)(end - at))) &&
           memcmp(at, mark, MIN((size_t)(end - at), MARK_BYTES)) != 0)
        at++;
    return at ? (size_t)(at - start) : held->length;
}

static int on_output(struct process *process, bool is_stderr, const json_t *encoded,
                     struct error *err)
{
    struct buf *held = &process->held[is_stderr];
    if (!encoded || process->marked[is_stderr])
        return 0;
    if (!json_is_string(encoded) || base64_decode(encoded, held, err) < 0)
        return remote_malformed(err, "output that is not base64");
    size_t length = before_mark(held, process->mark);
    output_text(process->output, is_stderr, buf_text(held), length);
    buf_consume(held, length);
    if (held->length < MARK_BYTES + STATUS_DIGITS)
        return 0;

    buf_truncate(held, MARK_BYTES + STATUS_DIGITS);
    if (strspn(held->data + MARK_BYTES, "0123456789") != STATUS_DIGITS)
        return remote_malformed(err, "an end with no status");
    note_exit(process->output, (int)strtol(held->data + MARK_BYTES, NULL, 10));
    buf_truncate(held, 0);
    process->marked[is_stderr] = true;
    process->ended = process->marked[0] && process->marked[1];
    return 0;
}

/* It comes before the marks only if the supervising shell was itself ended. */
static int on_end(struct process *process, const json_t *end, struct error *err)
{
    struct output *output = process->output;
    int code = (int)json_get_integer(end, "exitCode");
    process->ended = true;
    if (output->has_exit_code)
        return 0;
    if (!json_is_true(json_object_get(end, "exited"))) {
        output->killed = true;
        output_error(output, "Signal", json_get_text(end, "status"), "");
    } else if (code) {
        note_exit(output, code);
    } else {
        return remote_malformed(err, "a command's end before all of its output");
    }
    return 0;
}

static int on_event(struct process *process, const json_t *event, struct error *err)
{
    const json_t *start = json_object_get(event, "start");
    const json_t *data = json_object_get(event, "data");
    const json_t *end = json_object_get(event, "end");
    if (json_is_object(start))
        process->pid = json_get_integer(start, "pid");
    if (json_is_object(end))
        return on_end(process, end, err);
    return on_output(process, false, json_object_get(data, "stdout"), err) < 0
               ? -1
               : on_output(process, true, json_object_get(data, "stderr"), err);
}

static int report_broken_stream(const json_t *ending, struct error *err)
{
    const char *why = json_get_text(json_object_get(ending, "error"), "message");
    return error_set(err, ERROR_LOST, "the e2b provider did not say how the command ended%s%.400s",
                     *why ? ": " : "", why);
}

static void send_stop(struct process *process)
{
    if (!process->pid || process->signalled)
        return;
    struct remote_call call = {.remote = process->sandbox->remote,
                               .sandbox = process->sandbox,
                               .port = REMOTE_PORT_ENVD,
                               .method = "POST",
                               .path = "/process.Process/SendSignal",
                               .repeatable = true,
                               .patience_ms = STOP_PATIENCE_MS};
    json_t *request = json_pack("{s:{s:I}, s:s}", "process", "pid", (json_int_t)process->pid,
                                "signal", "SIGNAL_SIGTERM");
    struct error ignored; /* The stream tells whether it has stopped. */
    remote_call_json(&call, request, NULL, &ignored);
    process->signalled = true;
}

static int on_wait(void *context, struct error *err)
{
    (void)err;
    struct process *process = context;
    if (!output_must_stop(process->output))
        return 0;
    if (!process->give_up_ms)
        process->give_up_ms = clock_now_ms() + STOP_PATIENCE_MS;
    send_stop(process);
    return clock_now_ms() >= process->give_up_ms;
}

static int on_data(void *context, const char *data, size_t length, struct error *err)
{
    struct process *process = context;
    buf_append(&process->input, data, length);
    while (!process->ended) {
        cleanup_json json_t *message = NULL;
        int kind = connect_take_frame(&process->input, EVENT_MAX_BYTES, &message, err);
        if (kind == CONNECT_INCOMPLETE)
            return buf_check(&process->input, err);
        if (kind < 0)
            return remote_malformed(err, "a malformed or oversized event");
        if (kind == CONNECT_END)
            return report_broken_stream(message, err);
        if (on_event(process, json_object_get(message, "event"), err) < 0)
            return -1;
    }
    return 1;
}

static void write_request(const struct process *process, json_t *command, json_t *environment,
                          struct buf *body)
{
    cleanup_json json_t *arguments =
        json_pack("[s, s, s, s]", "-c", supervise_script->data, "berth", process->mark + 1);
    cleanup_json json_t *request =
        json_pack("{s:{s:s, s:O, s:O*, s:s}, s:b}", "process", "cmd", "/bin/bash", "args",
                  arguments, "envs", environment, "cwd", SANDBOX_HOME, "stdin", false);
    body->failed = json_array_extend(arguments, command) < 0;
    connect_put_frame(body, CONNECT_MESSAGE, request);
}

int remote_spawn(struct remote_sandbox *sandbox, json_t *command, json_t *environment,
                 struct output *output, struct error *err)
{
    __attribute__((cleanup(process_free))) struct process process = {
        .sandbox = sandbox, .output = output, .mark = "\377"};
    cleanup_buf struct buf body = {0};
    if (random_hex(process.mark + 1, sizeof process.mark - 1, err) < 0)
        return -1;
    write_request(&process, command, environment, &body);
    struct remote_call call = {.remote = sandbox->remote,
                               .sandbox = sandbox,
                               .port = REMOTE_PORT_ENVD,
                               .method = "POST",
                               .path = "/process.Process/Start",
                               .content_type = CONNECT_STREAM_TYPE,
                               .body = &body,
                               .caller = output->caller,
                               .patience_ms = output->timeout_ms + REMOTE_PATIENCE_MS,
                               .on_data = on_data,
                               .on_wait = on_wait,
                               .context = &process};
    int result = buf_check(&body, err) < 0 ? -1 : remote_call(&call, err);
    if (result == 0 && !process.ended && !output->stopped)
        result = report_broken_stream(NULL, err);
    if (result < 0) {
        /* Nobody would hold it to its time limit. */
        send_stop(&process);
        return -1;
    }

    if (!process.ended)
        json_push_text(output->notices, "The command was told to stop, but may still be running.");
    for (size_t i = 0; i < ARRAY_SIZE(process.held); i++)
        output_text(output, i, buf_text(&process.held[i]), process.held[i].length);
    return 0;
}
