/* A run from end to end: the files that go in, a cell or a command, and those that come out. */
#include <string.h>

#include "base/log.h"
#include "base/random.h"
#include "base/util.h"
#include "sandbox/e2b/call.h"
#include "sandbox/e2b/output.h"

/* The kernel takes at most 128 KiB in one argument. */
#define INLINE_CODE_MAX (100 * KIB)
#define SCRIPT_PREFIX "/tmp/berth-"

static bool is_language(const struct run_request *request, const char *language)
{
    return strcmp(json_get_text(request->message, "language"), language) == 0;
}

static bool is_cell(const struct run_request *request)
{
    return is_language(request, "python") && !json_object_get(request->message, "filename");
}

int remote_check_run(const struct run_request *request, struct error *err)
{
    const char *what = NULL;
    if (!is_language(request, "python") && !is_language(request, "bash"))
        what = "languages other than python and bash";
    else if (is_cell(request) && json_array_size(json_object_get(request->message, "args")))
        what = "\"args\" for Python without a \"filename\"";
    return what ? error_set(err, ERROR_INVALID,
                            "the e2b provider (SANDBOX_PROVIDER) does not offer %s", what)
                : 0;
}

static int put_files(struct sandbox *handle, const json_t *files, const struct caller *caller,
                     struct error *err)
{
    for (size_t i = 0; i < json_array_size(files); i++) {
        const json_t *file = json_array_get(files, i);
        struct span bytes = span_of_field(file, "data");
        const struct file_source source =
            file_source_of(&bytes, json_is_true(json_object_get(file, "executable")) ? 0755 : -1);
        if (remote_caller_left(caller))
            return error_set(err, ERROR_CANCELLED, "the caller left");
        if (remote_write_file(handle, json_get_text(file, "path"), &source, err) < 0)
            return -1;
    }
    return 0;
}

/* Takes `command`, and adds the request's arguments. */
static int spawn(struct remote_sandbox *sandbox, json_t *command, const json_t *message,
                 struct output *output, struct error *err)
{
    cleanup_json json_t *whole = command;
    json_array_extend(whole, json_object_get(message, "args"));
    return remote_spawn(sandbox, whole, json_object_get(message, "env"), output, err);
}

static int spawn_long_script(struct remote_sandbox *sandbox, const json_t *message,
                             struct output *output, struct error *err)
{
    char path[] = SCRIPT_PREFIX "0123456789abcdef";
    struct span code = span_of_field(message, "code");
    const struct file_source source = file_source_of(&code, -1);
    if (random_hex(path + strlen(SCRIPT_PREFIX), sizeof path - strlen(SCRIPT_PREFIX), err) < 0 ||
        remote_upload(sandbox, path, &source, err) < 0)
        return -1;
    int result = spawn(sandbox, json_pack("[s, s]", "/bin/bash", path), message, output, err);
    struct error ignored;
    remote_remove(sandbox, path, &ignored);
    return result;
}

static int run_code(struct remote_sandbox *sandbox, const struct run_request *request,
                    struct output *output, struct error *err)
{
    const json_t *message = request->message;
    json_t *code = json_object_get(message, "code");
    json_t *filename = json_object_get(message, "filename");
    if (is_cell(request))
        return remote_execute(sandbox, message, output, err);
    if (is_language(request, "python")) {
        if (request->session)
            json_push_text(output->notices, "On the e2b provider a script is a process of its own, "
                                            "and shares files but not variables with cells.");
        return spawn(sandbox, json_pack("[s, s, s, O]", "python3", "-u", "--", filename), message,
                     output, err);
    }
    if (!filename && json_string_length(code) > INLINE_CODE_MAX)
        return spawn_long_script(sandbox, message, output, err);
    return spawn(sandbox,
                 filename ? json_pack("[s, s, O]", "/bin/bash", "--", filename)
                          : json_pack("[s, s, s, O, s]", "/bin/bash", "-c", "--", code, "bash"),
                 message, output, err);
}

static int64_t time_needed(const struct run_request *request)
{
    return json_get_integer(request->message, "timeout_ms") + REMOTE_PATIENCE_MS;
}

int remote_run(struct sandbox *handle, const struct run_request *request,
               const struct caller *caller, json_t **reply, struct error *err)
{
    struct remote_sandbox *sandbox = remote_sandbox_of(handle);
    if (remote_check_run(request, err) < 0)
        return -1;
    if (put_files(handle, request->put, caller, err) < 0)
        return error_wrap(err, "put the files in the sandbox");
    if (remote_keep_running(sandbox, time_needed(request), err) < 0)
        return -1;
    if (caller->on_event)
        caller->on_event(caller->context, NULL);

    cleanup_output struct output output = output_start(request->message, caller);
    if (remote_checked(sandbox, run_code(sandbox, request, &output, err), err) < 0)
        return error_wrap(err, sandbox->lost ? "the sandbox was lost before the code ended"
                                             : "the code's outcome is unknown");
    cleanup_json json_t *result = NULL;
    if (output_finish(&output, &result, err) < 0 ||
        (request->get && remote_gather(handle, request, result, err) < 0))
        return -1;
    *reply = TAKE(result);
    return 0;
}

int remote_run_once(struct sandboxes *all, const struct run_request *request,
                    const struct caller *caller, json_t **reply, struct error *err)
{
    /* Enough that it need not be renewed, and little enough not to cost much if we crash. */
    int64_t life_ms = time_needed(request) + REMOTE_PATIENCE_MS;
    struct remote_sandbox *sandbox;
    if (remote_create(remote_of(all), caller, true, life_ms, &sandbox, err) < 0)
        return -1;
    int result = remote_run(&sandbox->base, request, caller, reply, err);
    if (result == 0 &&
        json_object_update_new(
            *reply, json_pack("{s:s, s:b}", "sandbox_id", sandbox->id, "committed", false)) < 0)
        result = error_no_memory(err);

    struct error why;
    if (remote_kill(all, sandbox->id, &why) < 0)
        log_warn("the sandbox %s is left to run out of time: %s", sandbox->id, why.message);
    remote_close(&sandbox->base);
    return result;
}
