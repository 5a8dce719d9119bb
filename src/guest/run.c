/* The run operation: start the code, have it supervised, and say how it ended. */
#include <string.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/util.h"
#include "guest/changes.h"
#include "guest/checkpoint.h"
#include "guest/contexts/idle.h"
#include "guest/shell.h"
#include "guest/supervise.h"

#define KERNEL_WAIT_STEP_MS 2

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

static bool is_in_context(const json_t *request)
{
    return json_object_get(request, "context") != NULL;
}

static json_t *ending_of(const struct supervision *run, const char *subject, const json_t *request)
{
    json_t *traceback = json_object_get(json_object_get(run->answer, "error"), "traceback");
    if (run->stopped == STOP_MEMORY) {
        cleanup_buf struct buf why = {0};
        limit_watch_explain_memory(&run->limits, &why);
        return ending("killed", "MemoryLimit", json_string(buf_text(&why)), NULL);
    }
    if (run->stopped == STOP_TIMEOUT)
        return ending("timeout", "Timeout",
                      json_sprintf("the code ran for longer than %g s (%s)",
                                   (double)json_get_integer(request, "timeout_ms") / 1000,
                                   is_in_context(request)
                                       ? "SANDBOX_CELL_TIMEOUT_MAX_SECONDS"
                                       : "timeout_seconds, or SANDBOX_CELL_TIMEOUT_SECONDS"),
                      traceback);
    if (run->stopped == STOP_EVICTION)
        return ending("killed", "ContextRestarted",
                      json_string("the context was restarted or removed while the code ran"), NULL);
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

static void report_limits(struct supervision *run, json_t *done)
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
}

static void report_files(struct wire_stream *stream, const struct changes *changes, json_t *done)
{
    bool complete;
    json_object_set_new(done, "files", changes_list(changes, &complete));
    if (!complete)
        message_send_notice(stream,
                            "The list of files is incomplete: it names at most %d, of the first %d "
                            "in the home folder.",
                            MESSAGE_MAX_FILES, CHANGES_MAX_SCANNED);
}

static bool is_lasting(const json_t *request)
{
    return !json_is_true(json_object_get(request, "last"));
}

static void say_if_variables_survived(struct guest *guest, struct kernel *kernel,
                                      const struct supervision *run)
{
    /* Who interrupts a context's cell has hung up, so the next cell is the one to tell. */
    if (run->evictions && run->stopped == STOP_INTERRUPT && run->exited)
        return;
    if (run->stopped == STOP_EVICTION && run->exited)
        return;
    if (run->killed || !run->answer)
        checkpoint_note_death(guest, kernel, run->stream);
    else if (run->stopped)
        message_send_notice(run->stream, "The cell was interrupted; the %s variables are kept.",
                            kernel_name(kernel));
}

/* `kernel` is NULL for a shell command. The cell has already waited for `waited_ms`. */
static int execute(struct guest *guest, struct kernel *kernel, struct process *process,
                   struct wire_stream *stream, const json_t *request, int64_t waited_ms,
                   struct error *err)
{
    cleanup_json json_t *lost = json_array();
    if (kernel &&
        (is_lasting(request) ? checkpoint_resume(guest, kernel, request, stream, lost, err)
                             : kernel_ensure(kernel, &guest->spawner, NULL, err)) < 0)
        return -1;
    __attribute__((cleanup(changes_free))) struct changes changes = {0};
    bool in_context = kernel && is_in_context(request);
    if (!in_context)
        changes_start(&changes);

    uint64_t refusals = egress_mark(&guest->egress);
    int64_t timeout_ms = json_get_integer(request, "timeout_ms");
    size_t output_bytes = (size_t)json_get_integer(request, "output_bytes");
    __attribute__((cleanup(supervision_free))) struct supervision run = {
        .stream = stream,
        .process = process,
        .deadline_ms = clock_now_ms() + timeout_ms - waited_ms,
        .result_room = (size_t)json_get_integer(request, "result_bytes"),
        .output = {capture_make(stream, MESSAGE_STDOUT, output_bytes),
                   capture_make(stream, MESSAGE_STDERR, output_bytes)},
        .limits = limit_watch_start(&guest->limits),
        .evictions = in_context ? &kernel->evictions : NULL,
        .tool_calls_max = json_get_integer(request, "tool_calls"),
        .is_shell_kernel = kernel && kernel->kind == KERNEL_BASH,
    };
    /* A context's notices go to stderr, and code that was only slowed has nothing to say there. */
    if (in_context)
        run.limits.at_start[COUNTER_THROTTLED] = INT64_MAX;
    if (kernel)
        kernel_put_request(kernel, request, &run.to_kernel);
    if (buf_check(&run.to_kernel, err) < 0 ||
        (!kernel && shell_start(&guest->spawner, request, process, err) < 0) ||
        supervise(&run, err) < 0)
        return -1;

    json_t *done = ending_of(&run, kernel ? kernel_name(kernel) : "bash", request);
    json_object_set(done, "lost", lost);
    if (kernel && is_lasting(request))
        say_if_variables_survived(guest, kernel, &run);
    report_limits(&run, done);
    egress_tell(&guest->egress, refusals, stream);
    if (!in_context)
        report_files(stream, &changes, done);
    return message_send_json(stream, MESSAGE_DONE, done, NO_DEADLINE, err);
}

/* Parallel calls of a turn share a kernel, which runs one cell at a time. Returns false if the time
 * ran out or the caller interrupted. */
static bool lock_kernel(struct kernel *kernel, struct wire_stream *stream, int64_t deadline_ms)
{
    struct pollfd interrupt = {.fd = wire_stream_fd(stream), .events = POLLIN};
    while (pthread_mutex_trylock(&kernel->mutex) != 0)
        if (clock_now_ms() >= deadline_ms ||
            clock_poll(&interrupt, 1, clock_now_ms() + KERNEL_WAIT_STEP_MS))
            return false;
    return true;
}

/* Tells the service the cell's number, and the kernel what its context is. */
static int enter_context(struct guest *guest, const json_t *context, struct kernel *kernel,
                         struct wire_stream *stream, json_t *request, struct error *err)
{
    if (contexts_enter(&guest->contexts, context, kernel, err) < 0)
        return -1;
    const json_t *code = json_object_get(request, "code");
    if (kernel->kind == KERNEL_BASH && !json_c_string(code))
        return error_set(err, ERROR_INVALID, "bash code cannot contain a NUL character");
    if (json_object_set(request, "language", json_object_get(context, "language")) < 0 ||
        json_object_set(json_object_get(request, "setup"), "cwd", json_object_get(context, "cwd")) <
            0)
        return error_no_memory(err);
    if (contexts_take_death(&guest->contexts, context))
        checkpoint_note_death(guest, kernel, stream);
    json_int_t count = contexts_count_cell(&guest->contexts, context);
    return message_send_json(stream, MESSAGE_EVENT, json_pack("{s:I}", "execution_count", count),
                             NO_DEADLINE, err);
}

/* `context` may be NULL. */
static int run_cell(struct guest *guest, struct kernel *kernel, const json_t *context,
                    struct wire_stream *stream, json_t *request, struct error *err)
{
    int64_t started = clock_now_ms();
    int64_t deadline = started + json_get_integer(request, "timeout_ms");
    if (!lock_kernel(kernel, stream, deadline)) {
        bool late = clock_now_ms() >= deadline;
        json_t *why = json_string("the code never started: an earlier cell was still running");
        return message_send_json(
            stream, MESSAGE_DONE,
            ending(late ? "timeout" : "error", late ? "Timeout" : "Interrupted", why, NULL),
            NO_DEADLINE, err);
    }
    int result = context ? enter_context(guest, context, kernel, stream, request, err) : 0;
    if (result == 0)
        result = execute(guest, kernel, &kernel->process, stream, request, clock_now_ms() - started,
                         err);
    if (context)
        idle_output_drop(kernel);
    pthread_mutex_unlock(&kernel->mutex);
    return result;
}

static int run_in_context(struct guest *guest, struct wire_stream *stream, json_t *request,
                          struct error *err)
{
    cleanup_json json_t *context = NULL;
    if (contexts_find(&guest->contexts, json_get_text(request, "context"),
                      json_get_text(request, "language"), &context, err) < 0 ||
        message_send_json(stream, MESSAGE_EVENT, json_object(), NO_DEADLINE, err) < 0)
        return -1;
    return run_cell(guest, &guest->kernels[json_get_integer(context, "kernel")], context, stream,
                    request, err);
}

int guest_run(struct guest *guest, struct wire_stream *stream, json_t *request, struct error *err)
{
    const char *language = json_get_text(request, "language");
    if (is_in_context(request))
        return run_in_context(guest, stream, request, err);
    if (strcmp(language, "bash") == 0) {
        struct process process = PROCESS_NONE;
        int result = execute(guest, NULL, &process, stream, request, 0, err);
        process_drop_late_output(&process);
        process_release(&guest->spawner, &process);
        return result;
    }
    enum kernel_kind kind = strcmp(language, "python") != 0 ? KERNEL_NODE : KERNEL_PYTHON;
    return run_cell(guest, &guest->kernels[kind], NULL, stream, request, err);
}
