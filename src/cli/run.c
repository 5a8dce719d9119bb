/* berth run: code in a sandbox, as a Unix command. */
#include <string.h>

#include "base/io.h"
#include "base/log.h"
#include "base/util.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "cli/remote.h"
#include "cli/run_files.h"
#include "cli/run_request.h"
#include "cli/source.h"

/* As timeout(1) and shells have them. */
#define EXIT_TIMEOUT 124
#define EXIT_KILLED (128 + SIGKILL)

struct display {
    const char *folder;
    bool is_script;
    bool failed; /* something could not be saved */
};

static int print_string(int fd, const json_t *string, struct error *err)
{
    return io_write_all(fd, json_string_value(string), json_string_length(string), err);
}

static int show_result(struct display *display, const json_t *result, struct error *err)
{
    int saved = run_files_save_plot(result, display->folder, err);
    if (saved < 0) {
        log_error("%s", err->message);
        display->failed = true;
    }
    /* A script that ends in `file.write(text)` prints no number under python3 either. */
    bool echo = !display->is_script || json_object_get(result, "html") ||
                !json_is_true(json_object_get(result, "is_main_result"));
    if (saved || !echo)
        return 0;

    /* For HTML("...") and its like, the text is only the object's address. */
    const json_t *text = json_object_get(result, "text");
    static const char *const sources[] = {"markdown", "html", "latex", "json"};
    bool opaque = !text || strncmp(json_string_value(text), "<IPython.", 9) == 0;
    for (size_t i = 0; opaque && i < ARRAY_SIZE(sources); i++)
        if (json_object_get(result, sources[i]))
            text = json_object_get(result, sources[i]);
    return print_string(STDOUT_FILENO, text, err) < 0 ? -1
                                                      : io_write_all(STDOUT_FILENO, "\n", 1, err);
}

static bool has(const json_t *object, const char *name, const char *value)
{
    return strcmp(json_get_text(object, name), value) == 0;
}

static int show_event(void *display, const json_t *event, struct error *err)
{
    if (has(event, "type", "stdout"))
        return print_string(STDOUT_FILENO, json_object_get(event, "text"), err);
    if (has(event, "type", "stderr"))
        return print_string(STDERR_FILENO, json_object_get(event, "text"), err);
    return has(event, "type", "result") ? show_result(display, event, err) : 0;
}

static void show_ending(const json_t *reply, bool files_are_safe)
{
    const json_t *error = json_object_get(reply, "error");
    const json_t *traceback = json_object_get(error, "traceback");
    const char *why = json_string_value(json_object_get(error, "value"));
    size_t length = json_string_length(traceback);
    struct error ignored;
    print_string(STDERR_FILENO, traceback, &ignored);
    if (length && json_string_value(traceback)[length - 1] != '\n')
        io_write_all(STDERR_FILENO, "\n", 1, &ignored);
    if (why && !has(reply, "status", "error"))
        log_info("%s", why);

    const json_t *files = json_object_get(reply, "files");
    const char *first = json_string_value(json_array_get(files, 0));
    if (first && !files_are_safe && isatty(STDERR_FILENO))
        log_info("%s%s stayed in the sandbox; --get brings files out", first,
                 json_array_size(files) > 1 ? " and others" : "");
}

static int status_of(const json_t *reply)
{
    const json_t *code = json_object_get(reply, "exit_code");
    if (has(reply, "status", "timeout"))
        return EXIT_TIMEOUT;
    if (json_is_integer(code))
        return (int)(json_integer_value(code) & 0xff);
    return has(reply, "status", "ok") ? 0 : has(reply, "status", "killed") ? EXIT_KILLED : 1;
}

static int run(const struct invocation *call, struct error *err)
{
    const char *session = option_value(call, "session");
    cleanup_json json_t *body = json_object();
    cleanup_connection struct connection connection = {.member = option_value(call, "member"),
                                                       .template = option_value(call, "template"),
                                                       .socket = interrupt_socket()};
    if (run_body_from_arguments(call, body, err) < 0 ||
        connection_open(&connection, &call->settings, session ? NEED_STATE_AND_CODE : NEED_ONE_CALL,
                        err) < 0)
        return -1;

    interrupt_by_half_close();
    const char *folder = option_value(call, "out");
    struct display display = {folder ? folder : ".", json_object_get(body, "filename") != NULL,
                              false};
    cleanup_json json_t *reply = NULL;
    if (option_value(call, "json")) {
        if (connection_call(&connection, "POST", "/v1/run", body, &reply, err) < 0 ||
            output_json(reply, err) < 0)
            return -1;
    } else {
        if (connection_stream(&connection, "/v1/run", body, show_event, &display, &reply, err) < 0)
            return -1;
        show_ending(reply, session || option_value(call, "get"));
    }
    display.failed |= !connection_report(&connection, reply);
    if (source_input_is_unread())
        log_warn("the code gets no standard input; --put -:NAME hands it over as a file");
    if (run_files_save_downloads(reply, display.folder, err) < 0)
        return -1;

    const json_t *missing = json_object_get(reply, "download_errors");
    output_log_each(missing);
    int status = status_of(reply);
    return status == 0 && (display.failed || json_array_size(missing)) ? EXIT_BERTH_FAILED : status;
}

const struct command run_command = {
    .name = "run",
    .operands = "(-c CODE | FILE | -) [--] [ARGUMENT...]",
    .summary = "Run code in a sandbox",
    .options =
        (const struct cli_option[]){
            {"code", 'c', "CODE", "the code to run", NULL},
            {"language", 'l', "NAME", "python (default), javascript, typescript or bash", NULL},
            {"session", 's', "NAME", "keep files and variables in this session", NULL},
            {"timeout", 't', "SECONDS", "interrupt the code after this long", NULL},
            {"env", 'e', "NAME[=VALUE]", "set a variable, or pass one on", NULL},
            {"put", 'p', "PATH", "copy a file or folder in first; -:NAME is standard input", NULL},
            {"get", 'g', "PATTERN", "copy matching files out afterwards", NULL},
            {"out", 'o', "DIR", "where plots and those files go (default: here)", NULL},
            TEMPLATE_OPTION,
            MEMBER_OPTION,
            {"json", 0, NULL, "print the API's reply in place of live output", NULL},
            {0},
        },
    .details =
        "A FILE's name or #! line picks its language. It uses SANDBOX_URL, or the service on\n"
        "this machine, or starts one of its own.\n\n"
        "Exit status: the code's own; 1 for an exception; 124 for a timeout; 137 for the\n"
        "memory limit; 125 if Berth failed, or could not commit the session.\n",
    .failure_status = EXIT_BERTH_FAILED,
    .run = run,
};
