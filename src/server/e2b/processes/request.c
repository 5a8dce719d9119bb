/* Reading the requests of process.Process. */
#include "server/e2b/processes/request.h"

#include <signal.h>
#include <string.h>

#include "base/base64.h"
#include "base/variables.h"
#include "server/e2b/e2b.h"
#include "wire/messages.h"
#include "wire/processes.h"

#define ROOT_HOME "/root"
/* Sudo's, without the folder that the other user writes to. */
#define ROOT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static int put(json_t *object, const char *name, json_t *value, struct error *err)
{
    return json_object_set_new(object, name, value) < 0 ? error_no_memory(err) : 0;
}

static int require_object(const json_t *request, const char *name, json_t **out, struct error *err)
{
    int found = json_field(request, name, JSON_OBJECT, out, err);
    return found ? found : error_set(err, ERROR_INVALID, "the request needs \"%s\"", name);
}

static int read_tag(const json_t *object, json_t *order, struct error *err)
{
    const char *tag = NULL;
    if (json_field_string(object, "tag", &tag, err) < 0)
        return -1;
    if (tag && strlen(tag) > COMMAND_TAG_MAX_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "a tag has at most %d bytes", COMMAND_TAG_MAX_BYTES);
    return tag ? put(order, "tag", json_string(tag), err) : 0;
}

static int check_strings(const json_t *args, json_t *envs, struct error *err)
{
    for (size_t i = 0; i < json_array_size(args); i++)
        if (!json_c_string(json_array_get(args, i)))
            return error_set(err, ERROR_INVALID, "\"args\" must be strings without a NUL");
    return variables_check(envs, "envs", err);
}

/* The process's config as List shows it, with no field that we do not know. */
static int read_config(const json_t *request, json_t **config, struct error *err)
{
    json_t *process = NULL;
    json_t *args = NULL;
    json_t *envs = NULL;
    const char *cmd = "";
    const char *cwd = NULL;
    if (require_object(request, "process", &process, err) < 0 ||
        json_field_string(process, "cmd", &cmd, err) < 0 ||
        json_field(process, "args", JSON_ARRAY, &args, err) < 0 ||
        json_field(process, "envs", JSON_OBJECT, &envs, err) < 0 ||
        json_field_string(process, "cwd", &cwd, err) < 0 || check_strings(args, envs, err) < 0)
        return -1;
    if (!*cmd)
        return error_set(err, ERROR_INVALID, "the process needs a \"cmd\"");
    *config = json_pack("{s:s, s:o, s:o, s:s*}", "cmd", cmd, "args",
                        args ? json_incref(args) : json_array(), "envs",
                        envs ? json_incref(envs) : json_object(), "cwd", cwd);
    if (!*config)
        return error_no_memory(err);
    if (json_dumpb(*config, NULL, 0, JSON_COMPACT) > COMMAND_CONFIG_MAX_BYTES)
        return error_set(err, ERROR_TOO_LARGE,
                         "a command with its variables may have %zu MiB; put it in a file",
                         COMMAND_CONFIG_MAX_BYTES / MIB);
    return 0;
}

/* What is added to the sandbox's own environment. The later wins. */
static json_t *variables_of(const json_t *terms, bool root, json_t *envs)
{
    cleanup_json json_t *all = root ? json_pack("{s:s, s:s, s:s, s:s}", "PATH", ROOT_PATH, "HOME",
                                                ROOT_HOME, "USER", "root", "LOGNAME", "root")
                                    : json_object();
    if (json_object_update_new(all, e2b_environment(terms)) < 0 ||
        json_object_update(all, envs) < 0)
        return NULL;
    return TAKE(all);
}

/* As a path from the home folder, or NULL for that folder itself. */
static const char *from_home(const char *cwd)
{
    if (cwd[0] == '~' && (!cwd[1] || cwd[1] == '/'))
        cwd += 1 + strspn(cwd + 1, "/");
    return *cwd ? cwd : NULL;
}

int process_read_start(const json_t *request, const json_t *terms, bool root, int64_t life_ms,
                       json_t **order, struct error *err)
{
    cleanup_json json_t *config = NULL;
    bool has_stdin = true;
    if (read_config(request, &config, err) < 0 ||
        json_field_bool(request, "stdin", &has_stdin, err) < 0)
        return -1;
    cleanup_json json_t *argv = json_pack("[O]", json_object_get(config, "cmd"));
    if (json_array_extend(argv, json_object_get(config, "args")) < 0)
        return error_no_memory(err);
    *order = json_pack("{s:s, s:O, s:o, s:s, s:s*, s:b, s:b, s:I, s:O}", "action", "start", "argv",
                       argv, "env", variables_of(terms, root, json_object_get(config, "envs")),
                       "home", root ? ROOT_HOME : SANDBOX_HOME, "cwd",
                       from_home(json_get_text(config, "cwd")), "root", root, "stdin", has_stdin,
                       "life_ms", (json_int_t)life_ms, "config", config);
    if (!*order)
        return error_no_memory(err);
    return read_tag(request, *order, err) < 0 ? -1 : process_read_size(request, *order, err);
}

int process_read_selector(const json_t *request, const char *action, json_t **order,
                          struct error *err)
{
    json_t *selector = NULL;
    int64_t pid = -1;
    if (!(*order = json_pack("{s:s}", "action", action)))
        return error_no_memory(err);
    if (require_object(request, "process", &selector, err) < 0 ||
        json_field_integer(selector, "pid", 0, UINT32_MAX, &pid, err) < 0 ||
        read_tag(selector, *order, err) < 0)
        return -1;
    if ((pid >= 0) == (json_object_get(*order, "tag") != NULL))
        return error_set(err, ERROR_INVALID, "select a process by either its pid or its tag");
    return pid >= 0 ? put(*order, "pid", json_integer(pid), err) : 0;
}

int process_read_size(const json_t *request, json_t *order, struct error *err)
{
    json_t *pty = NULL;
    json_t *size = NULL;
    int64_t rows = 0;
    int64_t columns = 0;
    if (json_field(request, "pty", JSON_OBJECT, &pty, err) < 0 ||
        json_field(pty, "size", JSON_OBJECT, &size, err) < 0 ||
        json_field_integer(size, "rows", 0, UINT16_MAX, &rows, err) < 0 ||
        json_field_integer(size, "cols", 0, UINT16_MAX, &columns, err) < 0)
        return -1;
    if (!pty)
        return 0;
    return put(order, "terminal",
               json_pack("{s:i, s:i}", "rows", (int)rows, "columns", (int)columns), err);
}

int process_read_signal(const json_t *request, json_t *order, struct error *err)
{
    static const struct {
        const char *name;
        int number;
    } signals[] = {{"SIGNAL_SIGTERM", SIGTERM}, {"SIGNAL_SIGKILL", SIGKILL}};
    for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
        if (strcmp(json_get_text(request, "signal"), signals[i].name) == 0 ||
            json_get_integer(request, "signal") == signals[i].number)
            return put(order, "number", json_integer(signals[i].number), err);
    return error_set(err, ERROR_INVALID, "\"signal\" must be SIGNAL_SIGTERM or SIGNAL_SIGKILL");
}

int process_read_input(const json_t *request, json_t *order, struct buf *data, struct error *err)
{
    json_t *input = NULL;
    json_t *piped = NULL;
    json_t *typed = NULL;
    if (require_object(request, "input", &input, err) < 0 ||
        json_field(input, "stdin", JSON_STRING, &piped, err) < 0 ||
        json_field(input, "pty", JSON_STRING, &typed, err) < 0)
        return -1;
    if (!piped == !typed)
        return error_set(err, ERROR_INVALID, "\"input\" must have either \"stdin\" or \"pty\"");
    if (base64_decode(piped ? piped : typed, data, err) < 0)
        return error_wrap(err, "input");
    if (data->length > COMMAND_INPUT_MAX_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "send at most %zu MiB of input in one call",
                         COMMAND_INPUT_MAX_BYTES / MIB);
    if (put(order, "terminal", json_boolean(typed), err) < 0)
        return -1;
    return put(order, "bytes", json_integer((json_int_t)data->length), err);
}
