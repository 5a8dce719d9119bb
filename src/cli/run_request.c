/* Building the request of `berth run`. */
#include "cli/run_request.h"

#include <string.h>

#include "base/util.h"
#include "cli/run_files.h"
#include "cli/source.h"
#include "sandbox/request.h"

/* Takes `value`, which is NULL if its text was not UTF-8. A NULL `key` appends to an array. */
static int add(json_t *to, const char *key, json_t *value, const char *what, struct error *err)
{
    if ((key ? json_object_set_new(to, key, value) : json_array_append_new(to, value)) < 0)
        return error_set(err, ERROR_INVALID, "%s is not valid UTF-8", what);
    return 0;
}

/* The member `name` of the body, made by `make` at first use. */
static json_t *part(json_t *body, const char *name, json_t *(*make)(void))
{
    if (!json_object_get(body, name))
        json_object_set_new(body, name, make());
    return json_object_get(body, name);
}

static int add_code(const struct invocation *call, json_t *body, struct error *err)
{
    const char *inline_code = option_value(call, "code");
    const char *language = option_value(call, "language");
    const char *path = !inline_code && call->operand_count ? call->operands[0] : NULL;
    cleanup_buf struct buf code = {0};
    if (language && run_language(language, &language, err) < 0)
        return -1;
    if (inline_code)
        buf_puts(&code, inline_code);
    else if (!path)
        return error_set(err, ERROR_INVALID, "give -c CODE, a FILE, or - for standard input");
    else if (source_read(path, &code, err) < 0)
        return -1;

    if (!language && path)
        language = source_language(path, &code);
    if (add(body, "language", json_string(language ? language : "python"), "the language", err) <
            0 ||
        add(body, "code", json_stringn(buf_text(&code), code.length), "the code", err) < 0 ||
        (path && strcmp(path, "-") != 0 &&
         add(body, "filename", json_ctext(basename(path)), "the file's name", err) < 0))
        return -1;
    for (size_t i = path != NULL; i < call->operand_count; i++)
        if (add(part(body, "args", json_array), NULL, json_string(call->operands[i]), "an argument",
                err) < 0)
            return -1;
    return 0;
}

static int add_variable(json_t *body, const char *assignment, struct error *err)
{
    const char *equals = strchrnul(assignment, '=');
    cleanup_free char *name = strndup(assignment, (size_t)(equals - assignment));
    if (!name)
        return error_no_memory(err);
    const char *value = *equals ? equals + 1 : getenv(name);
    if (!value)
        return error_set(err, ERROR_INVALID, "--env %s: it is not set here; give NAME=VALUE", name);
    return add(part(body, "env", json_object), name, json_string(value), "a variable", err);
}

static size_t count_readers_of_input(const struct invocation *call)
{
    size_t count =
        !option_value(call, "code") && call->operand_count && strcmp(call->operands[0], "-") == 0;
    size_t cursor = 0;
    for (const char *path; (path = option_next(call, "put", &cursor));)
        count += run_files_input_name(path) != NULL;
    return count;
}

int run_body_from_arguments(const struct invocation *call, json_t *body, struct error *err)
{
    /* A running service may allow more than our own settings do, and will say if it does not. */
    size_t room = (size_t)settings_find("SANDBOX_REQUEST_MAX_BYTES")->max / 4 * 3;
    if (count_readers_of_input(call) > 1)
        return error_set(err, ERROR_INVALID, "standard input can be used only once");
    int result = add_code(call, body, err) < 0 ? -1 : option_put_timeout(call, body, err);
    for (size_t i = 0; result == 0 && i < call->given_count; i++) {
        const char *name = call->given[i].option->name;
        const char *value = call->given[i].value;
        if (strcmp(name, "env") == 0)
            result = add_variable(body, value, err);
        else if (strcmp(name, "session") == 0)
            result = add(body, "session", json_string(value), "the session's name", err);
        else if (strcmp(name, "put") == 0)
            result = run_files_put(part(body, "put", json_array), value, &room, err);
        else if (strcmp(name, "get") == 0)
            result = add(part(body, "get", json_array), NULL, json_string(value), "--get", err);
    }
    return result;
}
