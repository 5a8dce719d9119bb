/* The run operation: start the code, have it supervised, and say how it ended. */
#include <string.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/util.h"
#include "guest/changes.h"
#include "guest/guest.h"
#include "guest/shell.h"
#include "guest/supervise.h"

static json_int_t integer(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

static json_t *ending(const char *status, const char *name, json_t *value, json_t *traceback)
{
    return json_pack("{s:s, s:{s:s, s:o, s:o}}", "status", status, "error", "name", name, "value",
                     value, "traceback",
                     json_is_string(traceback) ? json_incref(traceback) : json_string(""));
}

static json_t *with_exit_code(json_t *done, json_int_t code)
{
    json_object_set_new(done, "exit_code", json_integer(code));
    return done;
}

static json_t *ending_by_exit(json_int_t code)
{
    return with_exit_code(code ? ending("error", "ExitStatus", json_sprintf("%d", (int)code), NULL)
                               : json_pack("{s:s}", "status", "ok"),
                          code);
}

static json_t *ending_by_answer(json_t *answer)
{
    json_t *error = json_object_get(answer, "error");
    json_t *code = json_object_get(answer, "exit_code");
    if (!error)
        return code ? ending_by_exit(json_integer_value(code)) : json_pack("{s:s}", "status", "ok");
    json_t *done = json_pack("{s:s, s:O}", "status", "error", "error", error);
    return code ? with_exit_code(done, json_integer_value(code)) : done;
}

static json_t *ending_of(const struct supervision *run, const char *subject, json_int_t timeout_ms)
{
    json_t *traceback = json_object_get(json_object_get(run->answer, "error"), "traceback");
    if (run->stopped == STOP_MEMORY) {
        cleanup_buf struct buf why = {0};
        limit_watch_explain_memory(&run->limits, &why);
        return ending("killed", "MemoryLimit", json_string(buf_text(&why)), NULL);
    }
    if (run->stopped == STOP_TIMEOUT)
        return ending("timeout", "Timeout",
                      json_sprintf("the code ran for longer than %g s (timeout_seconds, or "
                                   "SANDBOX_CELL_TIMEOUT_SECONDS)",
                                   (double)timeout_ms / 1000),
                      traceback);
    if (run->stopped == STOP_INTERRUPT)
        return ending("error", "Interrupted", json_string("the caller interrupted it"), traceback);
    if (run->answer)
        return ending_by_answer(run->answer);

    int status = run->process->status;
    if (run->exited && WIFEXITED(status))
        return ending_by_exit(WEXITSTATUS(status));
    int number = run->exited ? WTERMSIG(status) : SIGKILL;
    const char *name = sigabbrev_np(number);
    json_t *value =
        json_sprintf("%s was ended by signal %d (SIG%s)", subject, number, name ? name : "RT");
    return with_exit_code(ending("killed", "Signal", value, NULL), 128 + number);
}

static int report(struct supervision *run, const struct changes *changes, json_t *done,
                  struct error *err)
{
    const json_t *error = json_object_get(done, "error");
    limit_watch_report(&run->limits, json_string_value(json_object_get(error, "name")),
                       run->stream);
    if (run->results_dropped) {
        json_object_set_new(done, "truncated", json_true());
        message_send_notice(run->stream,
                            "%zu result(s) were left out: a cell may return %d, within "
                            "SANDBOX_CELL_RESULT_BYTES.",
                            run->results_dropped, MESSAGE_MAX_RESULTS);
    }
    bool complete;
    json_object_set_new(done, "files", changes_list(changes, &complete));
    if (!complete)
        message_send_notice(run->stream,
                            "The list of files is incomplete: it names at most %d, of the first %d "
                            "in the home folder.",
                            MESSAGE_MAX_FILES, CHANGES_MAX_SCANNED);
    return message_send_json(run->stream, MESSAGE_DONE, done, NO_DEADLINE, err);
}

/* `kernel` is NULL for a shell command. */
static int execute(struct guest *guest, struct kernel *kernel, struct process *process,
                   struct wire_stream *stream, const json_t *request, struct error *err)
{
    __attribute__((cleanup(changes_free))) struct changes changes = {0};
    changes_start(&changes);

    size_t output_bytes = (size_t)integer(request, "output_bytes");
    __attribute__((cleanup(supervision_free))) struct supervision run = {
        .stream = stream,
        .process = process,
        .deadline_ms = clock_now_ms() + integer(request, "timeout_ms"),
        .result_room = (size_t)integer(request, "result_bytes"),
        .output = {capture_make(stream, MESSAGE_STDOUT, output_bytes),
                   capture_make(stream, MESSAGE_STDERR, output_bytes)},
        .limits = limit_watch_start(&guest->limits),
    };
    if (kernel) {
        json_append(&run.to_kernel, request);
        buf_puts(&run.to_kernel, "\n");
    }
    if (buf_check(&run.to_kernel, err) < 0 ||
        (kernel ? kernel_ensure(kernel, &guest->spawner, NULL, err)
                : shell_start(&guest->spawner, request, process, err)) < 0 ||
        supervise(&run, err) < 0)
        return -1;

    const char *subject = kernel ? kernel_name(kernel) : "bash";
    return report(&run, &changes, ending_of(&run, subject, integer(request, "timeout_ms")), err);
}

int guest_run(struct guest *guest, struct wire_stream *stream, json_t *request, struct error *err)
{
    const char *language = "";
    if (json_field_string(request, "language", &language, err) < 0)
        return -1;
    if (strcmp(language, "bash") == 0) {
        struct process process = PROCESS_NONE;
        int result = execute(guest, NULL, &process, stream, request, err);
        process_release(&guest->spawner, &process);
        return result;
    }
    struct kernel *kernel =
        &guest->kernels[strcmp(language, "python") ? KERNEL_NODE : KERNEL_PYTHON];
    SCOPED_LOCK(&kernel->mutex);
    return execute(guest, kernel, &kernel->process, stream, request, err);
}
