/* berth key */
#include <string.h>

#include "base/log.h"
#include "base/percent.h"
#include "base/util.h"
#include "cli/command.h"
#include "cli/connection.h"
#include "cli/output.h"

static int create(const struct invocation *call, struct error *err)
{
    cleanup_json json_t *body =
        json_pack("{s:s, s:s*, s:b, s:b}", "name", call->operands[1], "account",
                  option_value(call, "account"), "admin", option_value(call, "admin") != NULL,
                  "run", !option_value(call, "no-run"));
    cleanup_json json_t *tools = json_array();
    bool valid = body && json_object_set(body, "tools", tools) == 0;
    size_t cursor = 0;
    for (const char *pattern; valid && (pattern = option_next(call, "tool", &cursor));)
        valid = json_array_append_new(tools, json_string(pattern)) == 0;
    if (!valid)
        return error_set(err, ERROR_INVALID, "names and patterns must be UTF-8");

    cleanup_json json_t *created = NULL;
    if (connection_call_once(&call->settings, NEED_STATE, "POST", "/v1/keys", body, &created, err) <
        0)
        return -1;
    if (option_value(call, "json"))
        return output_json(created, err);
    cleanup_buf struct buf text = {0};
    buf_printf(&text, "%s\n", json_get_text(created, "key"));
    if (isatty(STDOUT_FILENO))
        log_info("this key is shown only once");
    return command_print(&text, err);
}

static void put_cell(struct buf *out, const char *text)
{
    size_t start = out->length;
    utf8_put_printable(out, text);
    buf_printf(out, "%*s", MAX(20 - (int)(out->length - start), 2), "");
}

static int list(const struct invocation *call, struct error *err)
{
    cleanup_json json_t *reply = NULL;
    if (connection_call_once(&call->settings, NEED_STATE, "GET", "/v1/keys", NULL, &reply, err) < 0)
        return -1;
    if (option_value(call, "json"))
        return output_json(reply, err);

    const json_t *keys = json_object_get(reply, "keys");
    cleanup_buf struct buf text = {0};
    if (json_array_size(keys))
        buf_printf(&text, "%-20s%-20sADMIN  RUN  TOOLS\n", "NAME", "ACCOUNT");
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const json_t *key = json_array_get(keys, i);
        const json_t *tools = json_object_get(key, "tools");
        put_cell(&text, json_get_text(key, "name"));
        put_cell(&text, json_get_text(key, "account"));
        buf_printf(&text, "%-7s%-4s", json_is_true(json_object_get(key, "admin")) ? "yes" : "no",
                   json_is_true(json_object_get(key, "run")) ? "yes" : "no");
        for (size_t j = 0; j < json_array_size(tools); j++) {
            const char *pattern = json_c_string(json_array_get(tools, j));
            buf_puts(&text, " ");
            utf8_put_printable(&text, pattern ? pattern : "?");
        }
        buf_puts(&text, json_array_size(tools) ? "\n" : " -\n");
    }
    return command_print(&text, err);
}

static int withdraw(const struct invocation *call, struct error *err)
{
    cleanup_buf struct buf url = {0};
    buf_puts(&url, "/v1/keys/");
    percent_encode(&url, call->operands[1], "");
    return buf_check(&url, err) < 0 ? -1
                                    : connection_call_once(&call->settings, NEED_STATE, "DELETE",
                                                           url.data, NULL, NULL, err);
}

static int run(const struct invocation *call, struct error *err)
{
    static const struct cli_action actions[] = {
        {"create", 2, 2, "account admin no-run tool json", create},
        {"list", 1, 1, "json", list},
        {"revoke", 2, 2, "json", withdraw},
        {0},
    };
    return command_run_action(call, actions, "say create NAME, list, or revoke NAME", err);
}

const struct command key_command = {
    .name = "key",
    .operands = "(create NAME | list | revoke NAME)",
    .summary = "Create, list and revoke API keys",
    .options =
        (const struct cli_option[]){
            {"account", 0, "NAME", "whose sessions the new key sees (default: its name)", NULL},
            {"admin", 0, NULL, "let it manage keys, the pool and the reaper", NULL},
            {"no-run", 0, NULL, "do not let it run code or use sessions", NULL},
            {"tool", 0, "PATTERN", "let it call matching upstream tools; may be repeated", NULL},
            JSON_OPTION,
            {0},
        },
    .details = "`create` prints the key, once: the service keeps only its hash.\n",
    .run = run,
};
