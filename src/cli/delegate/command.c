/* berth delegate: a task for a sub-agent. Its steps go to standard error, and its findings to
 * standard output. */
#include "cli/command.h"

#include <string.h>

#include "base/io.h"
#include "base/log.h"
#include "base/util.h"
#include "cli/delegate/traces.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "cli/remote.h"
#include "cli/source.h"

#define EXIT_INCOMPLETE 3
#define TRACES_SHOWN 5

static int show_step(void *context, const json_t *event, struct error *err)
{
    (void)context, (void)err;
    if (strcmp(json_get_text(event, "type"), "progress") == 0)
        log_line("", "%s", json_get_text(event, "message"));
    return 0;
}

/* For a model's sake the text ends in a line "[NOTICE]" for each. Ours go to standard error. */
static size_t length_without_notices(const char *text, size_t length, const json_t *notices)
{
    for (size_t i = json_array_size(notices); i--;) {
        const char *notice = json_c_string(json_array_get(notices, i));
        cleanup_buf struct buf line = {0};
        buf_printf(&line, "\n[%s]", notice ? notice : "");
        if (line.length <= length &&
            strncmp(text + length - line.length, buf_text(&line), line.length) == 0)
            length -= line.length;
    }
    return length;
}

/* Escaped for a pipe too, since most pipes end at a terminal. Lines and tabs stay. */
static int print_findings(const json_t *reply, struct error *err)
{
    const json_t *findings = json_object_get(reply, "text");
    const char *text = json_string_value(findings);
    size_t length = length_without_notices(text, json_string_length(findings),
                                           json_object_get(reply, "notices"));
    cleanup_buf struct buf out = {0};
    for (size_t at = 0; at < length; at++) {
        cleanup_buf struct buf piece = {0};
        size_t plain = strcspn(text + at, "\t\n");
        bool ends_in_crlf = plain && strncmp(text + at + plain - 1, "\r\n", 2) == 0;
        buf_append(&piece, text + at, plain - ends_in_crlf);
        if (buf_check(&piece, err) < 0)
            return -1;
        utf8_put_printable(&out, buf_text(&piece));
        at += plain;
        if (text[at])
            buf_append(&out, text + at, 1);
        else
            buf_puts(&out, at < length ? "\\x00" : "\n");
    }
    return command_print(&out, err);
}

/* As ASCII, because JSON lets the 8-bit control characters stand as they are. */
static int print_json(const json_t *value, struct error *err)
{
    cleanup_free char *text = json_dumps(value, JSON_COMPACT | JSON_ENSURE_ASCII);
    if (!text)
        return error_no_memory(err);
    cleanup_buf struct buf line = {0};
    buf_printf(&line, "%s\n", text);
    return command_print(&line, err);
}

static int read_task(const struct invocation *call, struct buf *task, struct error *err)
{
    if (!call->operand_count || (call->operand_count == 1 && strcmp(call->operands[0], "-") == 0))
        return source_read("-", task, err);
    for (size_t i = 0; i < call->operand_count; i++)
        buf_printf(task, "%s%s", i ? " " : "", call->operands[i]);
    return buf_check(task, err);
}

static json_t *arguments_of(const struct invocation *call, const struct buf *task)
{
    const char *context = option_value(call, "context");
    cleanup_json json_t *tools = json_array();
    size_t cursor = 0;
    for (const char *name; (name = option_next(call, "tool", &cursor));)
        json_array_append_new(tools, json_ctext(name));
    return json_pack("{s:o, s:o*, s:O*}", "task", json_text(buf_text(task), task->length),
                     "context", context ? json_ctext(context) : NULL, "tools",
                     json_array_size(tools) ? tools : NULL);
}

static int fetch_traces(const struct invocation *call, struct connection *connection,
                        json_t **reply, struct error *err)
{
    cleanup_buf struct buf url = {0};
    remote_session_url(&url, option_value(call, "session"));
    buf_puts(&url, "/traces");
    return buf_check(&url, err) < 0
               ? -1
               : connection_call(connection, "GET", url.data, NULL, reply, err);
}

static int list_traces(const struct invocation *call, struct error *err)
{
    cleanup_connection struct connection connection = {.member = option_value(call, "member")};
    cleanup_json json_t *reply = NULL;
    if (connection_open(&connection, &call->settings, NEED_STATE, err) < 0 ||
        fetch_traces(call, &connection, &reply, err) < 0)
        return -1;
    if (option_value(call, "json"))
        return print_json(reply, err);

    const json_t *traces = json_object_get(reply, "traces");
    if (!json_array_size(traces))
        log_info("this session has no traces");
    /* The newest goes last, where it stays on the screen. */
    cleanup_buf struct buf text = {0};
    for (size_t i = MIN(json_array_size(traces), TRACES_SHOWN); i--;) {
        trace_describe(&text, json_array_get(traces, i));
        buf_puts(&text, i ? "\n" : "");
    }
    return command_print(&text, err);
}

/* The findings are out already, so a trace that cannot be had does not change the status. */
static void show_trace(const struct invocation *call, struct connection *connection, const char *id)
{
    struct error err;
    cleanup_json json_t *reply = NULL;
    cleanup_buf struct buf text = {0};
    connection_hang_up(connection); /* Ctrl-C may have closed half of it. */
    if (fetch_traces(call, connection, &reply, &err) < 0) {
        log_warn("no trace: %s", err.message);
        return;
    }
    const json_t *traces = json_object_get(reply, "traces");
    for (size_t i = 0; i < json_array_size(traces); i++)
        if (strcmp(json_get_text(json_array_get(traces, i), "id"), id) == 0)
            trace_describe(&text, json_array_get(traces, i));
    if (text.length)
        io_write_all(STDERR_FILENO, text.data, text.length, &err);
    else
        log_warn("the service has kept no trace of this delegation");
}

static int send_task(const struct invocation *call, struct connection *connection,
                     const struct buf *task, json_t **reply, struct error *err)
{
    cleanup_json json_t *arguments = arguments_of(call, task);
    cleanup_buf struct buf url = {0};
    remote_session_url(&url, option_value(call, "session"));
    buf_puts(&url, "/tools/delegate");
    if (!arguments || url.failed)
        return error_no_memory(err);

    interrupt_by_half_close();
    if (connection_stream(connection, url.data, arguments, show_step, NULL, reply, err) == 0)
        return 0;
    if (err->kind == ERROR_NOT_FOUND && *call->settings.llm_model && !connection->embedded.pid)
        log_info("the settings of %s hold, not this command's", connection_name(connection));
    return -1;
}

static int delegate(const struct invocation *call, struct error *err)
{
    cleanup_buf struct buf task = {0};
    if (read_task(call, &task, err) < 0)
        return -1;
    if (strspn(buf_text(&task), " \t\r\n") == task.length)
        return command_misuse(call, "the task is empty");

    cleanup_connection struct connection connection = {.member = option_value(call, "member"),
                                                       .template = option_value(call, "template"),
                                                       .socket = interrupt_socket()};
    cleanup_json json_t *reply = NULL;
    if (connection_open(&connection, &call->settings, NEED_STATE_AND_CODE, err) < 0 ||
        send_task(call, &connection, &task, &reply, err) < 0)
        return -1;

    const char *outcome = json_get_text(reply, "outcome");
    bool as_json = option_value(call, "json");
    json_object_del(reply, "type");
    if (as_json && print_json(reply, err) < 0)
        return -1;
    if (!*outcome) { /* It never began, and the text says why. */
        log_line("error: ", "%s", json_get_text(reply, "text"));
        return EXIT_FAILURE;
    }
    if (!as_json && print_findings(reply, err) < 0)
        return -1;
    if (option_value(call, "trace"))
        show_trace(call, &connection, json_get_text(reply, "trace"));

    bool complete = strcmp(outcome, "complete") == 0;
    const char *reason = json_get_text(reply, "reason");
    if (!complete)
        log_line("incomplete: ", "%s", *reason ? reason : outcome);
    if (!connection_report(&connection, reply))
        return EXIT_FAILURE;
    return complete ? 0 : EXIT_INCOMPLETE;
}

static int run(const struct invocation *call, struct error *err)
{
    const char *session = option_value(call, "session");
    bool lists = !call->operand_count && option_value(call, "trace");
    if (!session || !*session)
        return command_misuse(call, "name the session to work in with -s NAME; its first use "
                                    "creates it, and `berth cp FILE NAME:` puts files in it");
    if (lists && (option_value(call, "context") || option_value(call, "tool")))
        return command_misuse(call, "--context and --tool need a task; - is standard input");
    if (!lists && !call->operand_count && isatty(STDIN_FILENO))
        return command_misuse(call, "give a task, as an argument or on standard input");

    int status = lists ? list_traces(call, err) : delegate(call, err);
    interrupt_deliver();
    if (source_input_is_unread())
        log_warn("standard input was not read; the task - reads it, and `berth cp` copies data in");
    return status;
}

const struct command delegate_command = {
    .name = "delegate",
    .operands = "-s NAME [TASK | -]",
    .summary = "Have a sub-agent do a task in a session's sandbox",
    .options =
        (const struct cli_option[]){
            {"session", 's', "NAME", "the session whose files and variables it works with", NULL},
            {"context", 0, "TEXT", "what it should know beside the task", NULL},
            {"tool", 0, "NAME", "give it this upstream tool too; may be repeated", NULL},
            {"trace", 0, NULL, "show its calls and tokens; with no TASK, the latest traces", NULL},
            TEMPLATE_OPTION,
            MEMBER_OPTION,
            JSON_OPTION,
            {0},
        },
    .details =
        "With no TASK, it is read from standard input. Steps go to standard error, and the\n"
        "findings to standard output. Ctrl-C stops the work and shows what was gathered.\n\n"
        "The service needs SANDBOX_LLM_MODEL, with SANDBOX_LLM_PROVIDER, SANDBOX_LLM_BASE_URL\n"
        "and SANDBOX_LLM_API_KEY as that model needs.\n\n"
        "Exit status: 0 if the task was completed; 3 if the findings are incomplete; 1 if\n"
        "Berth failed, or could not commit the session.\n",
    .run = run,
};
