/* Reading a request to run code. */
#include "sandbox/request.h"

#include <string.h>

#include "base/utf8.h"
#include "base/util.h"
#include "base/variables.h"
#include "egress/egress.h"
#include "sandbox/path.h"
#include "sandbox/transfer.h"
#include "wire/messages.h"

/* Each well within what execve takes. */
#define ENV_MAX_BYTES (120 * KIB)
#define ARGS_MAX_BYTES (120 * KIB)
#define GET_MAX_PATTERNS 100

int run_language(const char *name, const char **language, struct error *err)
{
    static const char *const names[][4] = {
        {"python", "py", "python3"},
        {"javascript", "js", "node"},
        {"typescript", "ts"},
        {"bash", "sh", "shell"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        for (size_t j = 0; names[i][j]; j++) {
            if (strcasecmp(name, names[i][j]) == 0) {
                *language = names[i][0];
                return 0;
            }
        }
    }
    return error_set(err, ERROR_INVALID,
                     "unknown language \"%.40s\"; use python, javascript, typescript or bash",
                     name);
}

/* Python and Node read CRLF themselves; bash takes the CR for part of a word. A script whose first
 * line ends in a bare LF is left alone, since a CR further on is then data. */
static void tidy_code(const json_t *code, bool is_bash, struct buf *out)
{
    const char *text = json_string_value(code);
    const char *end = text + json_string_length(code);
    text += utf8_bom_length(text, (size_t)(end - text));
    const char *newline = memchr(text, '\n', (size_t)(end - text));
    bool convert = is_bash && newline && newline > text && newline[-1] == '\r';
    for (const char *pair; convert && (pair = memmem(text, (size_t)(end - text), "\r\n", 2));) {
        buf_append(out, text, (size_t)(pair - text));
        text = pair + 1;
    }
    buf_append(out, text, (size_t)(end - text));
}

static int read_code(struct run_request *request, const json_t *body, struct error *err)
{
    const char *language = "python";
    json_t *code = NULL;
    if (json_field_string(body, "language", &language, err) < 0 ||
        run_language(language, &language, err) < 0 ||
        json_field(body, "code", JSON_STRING, &code, err) < 0)
        return -1;
    bool is_bash = strcmp(language, "bash") == 0;
    if (!code)
        return error_set(err, ERROR_INVALID, "\"code\" is missing");
    if (json_string_length(code) > MESSAGE_CODE_MAX_BYTES)
        return error_set(err, ERROR_TOO_LARGE,
                         "\"code\" is longer than %zu MiB; send data as a file, with \"put\"",
                         MESSAGE_CODE_MAX_BYTES / MIB);
    if (is_bash && !json_c_string(code))
        return error_set(err, ERROR_INVALID, "bash code cannot contain a NUL character");

    cleanup_buf struct buf text = {0};
    tidy_code(code, is_bash, &text);
    request->message =
        json_pack("{s:s, s:s%}", "language", language, "code", buf_text(&text), text.length);
    return !request->message || text.failed ? error_no_memory(err) : 0;
}

static int read_env(struct run_request *request, const json_t *body, const char *field,
                    struct error *err)
{
    json_t *env = NULL;
    if (json_field(body, field, JSON_OBJECT, &env, err) < 0 || variables_check(env, field, err) < 0)
        return -1;
    size_t total = 0;
    const char *name;
    json_t *value;
    json_object_foreach (env, name, value)
        total += strlen(name) + json_string_length(value) + 2;
    if (total > ENV_MAX_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "\"%s\" is larger than %zu KiB", field,
                         ENV_MAX_BYTES / KIB);
    return env && json_object_set(request->message, "env", env) < 0 ? error_no_memory(err) : 0;
}

static int read_args(struct run_request *request, const json_t *body, struct error *err)
{
    json_t *args = NULL;
    if (json_field(body, "args", JSON_ARRAY, &args, err) < 0)
        return -1;
    size_t total = 0;
    for (size_t i = 0; i < json_array_size(args); i++) {
        if (!json_c_string(json_array_get(args, i)))
            return error_set(err, ERROR_INVALID, "each of \"args\" must be a string with no NUL");
        total += json_string_length(json_array_get(args, i)) + 1;
    }
    if (total > ARGS_MAX_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "\"args\" is larger than %zu KiB",
                         ARGS_MAX_BYTES / KIB);
    return args && json_object_set(request->message, "args", args) < 0 ? error_no_memory(err) : 0;
}

/* Takes `data`. */
static int add_file(struct run_request *request, const char *path, bool executable, json_t *data,
                    struct error *err)
{
    cleanup_json json_t *owned = data;
    cleanup_buf struct buf clean = {0};
    if (sandbox_path_clean(path, &clean, err) < 0)
        return -1;
    json_t *file =
        json_pack("{s:s, s:b, s:O}", "path", clean.data, "executable", executable, "data", owned);
    return json_array_append_new(request->put, file) < 0 ? error_no_memory(err) : 0;
}

static int read_file(struct run_request *request, const json_t *file, struct error *err)
{
    const char *path;
    json_t *data;
    bool executable;
    if (file_from_json(file, &path, &data, &executable, err) < 0)
        return -1;
    return add_file(request, path, executable, data, err);
}

static int read_put(struct run_request *request, const json_t *body, struct error *err)
{
    json_t *files = NULL;
    const char *filename = NULL;
    request->put = json_array();
    if (json_field(body, "put", JSON_ARRAY, &files, err) < 0 ||
        json_field_string(body, "filename", &filename, err) < 0)
        return -1;
    if (json_array_size(files) > MESSAGE_MAX_TRANSFERS)
        return error_set(err, ERROR_TOO_LARGE, "\"put\" has more than %d files",
                         MESSAGE_MAX_TRANSFERS);
    for (size_t i = 0; i < json_array_size(files); i++)
        if (read_file(request, json_array_get(files, i), err) < 0)
            return error_wrap(err, "put[%zu]", i);
    if (!filename)
        return 0;

    if (strchr(filename, '/') || strspn(filename, ".") == strlen(filename))
        return error_set(err, ERROR_INVALID, "\"filename\" must be a file's name, with no folder");
    if (json_object_set_new(request->message, "filename", json_string(filename)) < 0)
        return error_no_memory(err);
    return add_file(request, filename, true, json_incref(json_object_get(request->message, "code")),
                    err);
}

static int read_get(struct run_request *request, const json_t *body, struct error *err)
{
    json_t *patterns = NULL;
    if (json_field(body, "get", JSON_ARRAY, &patterns, err) < 0)
        return -1;
    if (json_array_size(patterns) > GET_MAX_PATTERNS)
        return error_set(err, ERROR_TOO_LARGE, "\"get\" has more than %d patterns",
                         GET_MAX_PATTERNS);
    request->get = patterns ? json_array() : NULL;
    for (size_t i = 0; i < json_array_size(patterns); i++) {
        const char *pattern = json_c_string(json_array_get(patterns, i));
        cleanup_buf struct buf clean = {0};
        if (!pattern)
            return error_set(err, ERROR_INVALID, "each of \"get\" must be a string with no NUL");
        if (sandbox_path_clean(pattern, &clean, err) < 0)
            return error_wrap(err, "get[%zu]", i);
        if (json_array_append_new(request->get, json_string(clean.data)) < 0)
            return error_no_memory(err);
    }
    return 0;
}

static int set_limits(struct run_request *request, double seconds, bool lasting,
                      const struct settings *settings, struct error *err)
{
    request->timeout_ms = (int64_t)(seconds * 1000 + 0.5);
    json_t *limits =
        json_pack("{s:I, s:I, s:I, s:b, s:I}", "timeout_ms", (json_int_t)request->timeout_ms,
                  "output_bytes", (json_int_t)settings->cell_output_bytes, "result_bytes",
                  (json_int_t)settings->cell_result_bytes, "last", !lasting, "checkpoint_seconds",
                  (json_int_t)settings->checkpoint_timeout_seconds);
    request->timeout_ms += lasting ? settings->checkpoint_timeout_seconds * 1000 : 0;
    request->download_bytes = settings->cell_download_bytes;
    return json_object_update_new(request->message, limits) < 0 ? error_no_memory(err) : 0;
}

static double longest_timeout(const struct settings *settings)
{
    return (double)MAX(settings->cell_timeout_max_seconds, settings->cell_timeout_seconds);
}

static int read_limits(struct run_request *request, const json_t *body,
                       const struct settings *settings, struct error *err)
{
    double seconds = (double)settings->cell_timeout_seconds;
    double most = longest_timeout(settings);
    if (json_field_number(body, "timeout_seconds", 0.001, most, &seconds, err) < 0)
        return error_set(err, ERROR_INVALID,
                         "\"timeout_seconds\" must be a number from 0.001 to %g "
                         "(SANDBOX_CELL_TIMEOUT_MAX_SECONDS)",
                         most);
    return set_limits(request, seconds, request->session, settings, err);
}

static int read_session(struct run_request *request, const json_t *body, struct error *err)
{
    if (json_field_string(body, "session", &request->session, err) < 0 ||
        json_field_string(body, "turn", &request->turn, err) < 0)
        return -1;
    if (request->turn && !request->session)
        return error_set(err, ERROR_INVALID, "\"turn\" needs the \"session\" that it belongs to");
    return 0;
}

static int read_allow(struct run_request *request, const json_t *body,
                      const struct settings *settings, struct error *err)
{
    json_t *allow = NULL;
    if (json_field(body, "allow", JSON_ARRAY, &allow, err) < 0)
        return -1;
    if (allow && !(request->egress = egress_terms_only(allow)))
        return error_no_memory(err);
    return allow ? egress_check_terms(settings, request->egress, err) : 0;
}

int run_request_parse(struct run_request *request, json_t *body, const struct settings *settings,
                      struct error *err)
{
    static const char *const fields[] = {
        "language", "code", "timeout_seconds", "env",      "filename", "args", "put", "get",
        "session",  "turn", "allow",           "template", NULL};
    *request = (struct run_request){0};
    if (json_only_fields(body, fields, err) < 0 || read_session(request, body, err) < 0 ||
        read_code(request, body, err) < 0 || read_limits(request, body, settings, err) < 0 ||
        read_env(request, body, "env", err) < 0 || read_args(request, body, err) < 0 ||
        read_put(request, body, err) < 0 || read_allow(request, body, settings, err) < 0)
        return -1;
    return read_get(request, body, err);
}

int run_request_parse_cell(struct run_request *request, const json_t *body, json_t *env,
                           const struct settings *settings, struct error *err)
{
    const char *context = "";
    *request = (struct run_request){0};
    if (json_field_string(body, "context_id", &context, err) < 0 ||
        read_code(request, body, err) < 0 || read_env(request, body, "env_vars", err) < 0 ||
        set_limits(request, longest_timeout(settings), true, settings, err) < 0)
        return -1;
    if (*context && *json_get_text(body, "language"))
        return error_set(err, ERROR_INVALID, "give \"context_id\" or \"language\", not both");
    json_t *fields = json_pack("{s:s, s:{s:O}}", "context", context, "setup", "env", env);
    return json_object_update_new(request->message, fields) < 0 ? error_no_memory(err) : 0;
}

int run_request_offer_tools(struct run_request *request, const struct tool_port *port,
                            const struct settings *settings, struct error *err)
{
    request->tools = port;
    json_t *limit = json_integer(settings->cell_tool_calls_max);
    return json_object_set_new(request->message, "tool_calls", limit) < 0 ? error_no_memory(err)
                                                                          : 0;
}

void run_request_free(struct run_request *request)
{
    json_decref(request->message);
    json_decref(request->put);
    json_decref(request->get);
    json_decref(request->egress);
}
