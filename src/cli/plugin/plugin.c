/* berth plugin */
#include <inttypes.h>
#include <string.h>

#include "base/io.h"
#include "base/log.h"
#include "base/percent.h"
#include "base/utf8.h"
#include "cli/command.h"
#include "cli/connection.h"
#include "cli/output.h"
#include "cli/plugin/gather.h"
#include "tools/skills/plugin_json.h"

#define LISTED_DESCRIPTION_BYTES 70

/* The service validates it again. Doing so here first sends no folder that was named by mistake. */
static int add_package(const struct invocation *call, json_t *body, struct error *err)
{
    const char *path = call->operands[1];
    const char *chosen = option_value(call, "name");
    cleanup_package struct package package = {0};
    cleanup_buf struct buf name = {0};
    cleanup_json json_t *summary = NULL;
    cleanup_json json_t *instructions = NULL;
    if (chosen && plugin_check_name(chosen, err) < 0)
        return -1;
    if (gather_package(path, &package, &name, err) < 0 ||
        package_describe(&package, chosen ? chosen : name.data, &summary, &instructions, err) < 0)
        return error_wrap(err, "%s", path);
    const char *found = json_get_text(summary, "name");
    if (chosen && strcmp(chosen, found) != 0)
        return error_set(err, ERROR_INVALID, "%s names itself %s, so --name cannot apply", path,
                         found);
    json_t *fields = json_pack("{s:s, s:o}", "name", found, "files", package_to_json(&package));
    return json_object_update_new(body, fields) < 0 ? error_no_memory(err) : 0;
}

/* Returns whether any skill was skipped. */
static bool report(const json_t *plugin)
{
    const json_t *skipped = json_object_get(plugin, "skipped");
    output_log_each(json_object_get(plugin, "notices"));
    for (size_t i = 0; i < json_array_size(skipped); i++)
        if (json_is_string(json_array_get(skipped, i)))
            log_warn("skipped %s", json_string_value(json_array_get(skipped, i)));
    return json_array_size(skipped) > 0;
}

static void show_plugin(const json_t *plugin, struct buf *text)
{
    const char *version = json_get_text(plugin, "version");
    const json_t *skills = json_object_get(plugin, "skills");
    utf8_put_printable(text, json_get_text(plugin, "name"));
    buf_puts(text, *version ? " " : "");
    utf8_put_printable(text, version);
    buf_printf(text, ", revision %" PRId64 " (%" PRId64 " file(s), ",
               json_get_integer(plugin, "revision"), json_get_integer(plugin, "files"));
    output_size(text, 0, json_get_integer(plugin, "bytes"));
    buf_puts(text, "B)\n");
    for (size_t i = 0; i < json_array_size(skills); i++) {
        const json_t *skill = json_array_get(skills, i);
        const char *about = json_get_text(skill, "description");
        size_t length = MIN(strcspn(about, "\n"), LISTED_DESCRIPTION_BYTES);
        length -= utf8_unfinished(about, length);
        cleanup_buf struct buf line = {0};
        buf_printf(&line, "  %-23s %.*s%s", json_get_text(skill, "name"), (int)length, about,
                   about[length] ? "..." : "");
        utf8_put_printable(text, buf_text(&line));
        buf_puts(text, "\n");
    }
}

static int add(const struct invocation *call, struct error *err)
{
    cleanup_json json_t *body = json_object();
    cleanup_json json_t *plugin = NULL;
    if (add_package(call, body, err) < 0 ||
        connection_call_once(&call->settings, NEED_STATE, "POST", "/v1/plugins", body, &plugin,
                             err) < 0)
        return -1;
    if (option_value(call, "json"))
        return output_json(plugin, err);
    cleanup_buf struct buf text = {0};
    buf_puts(&text, json_is_true(json_object_get(plugin, "added")) ? "Added " : "Unchanged: ");
    show_plugin(plugin, &text);
    report(plugin);
    return command_print(&text, err);
}

static int list(const struct invocation *call, struct error *err)
{
    cleanup_json json_t *reply = NULL;
    if (connection_call_once(&call->settings, NEED_STATE, "GET", "/v1/plugins", NULL, &reply, err) <
        0)
        return -1;
    if (option_value(call, "json"))
        return output_json(reply, err);
    const json_t *plugins = json_object_get(reply, "plugins");
    cleanup_buf struct buf text = {0};
    for (size_t i = 0; i < json_array_size(plugins); i++)
        show_plugin(json_array_get(plugins, i), &text);
    return command_print(&text, err);
}

static int withdraw(const struct invocation *call, struct error *err)
{
    cleanup_buf struct buf url = {0};
    cleanup_json json_t *reply = NULL;
    buf_puts(&url, "/v1/plugins/");
    percent_encode(&url, call->operands[1], "");
    if (buf_check(&url, err) < 0 || connection_call_once(&call->settings, NEED_STATE, "DELETE",
                                                         url.data, NULL, &reply, err) < 0)
        return -1;
    return option_value(call, "json") ? output_json(reply, err) : 0;
}

static int add_script(const struct invocation *call, json_t *body, struct error *err)
{
    const char *skill = option_value(call, "skill");
    if (option_put_timeout(call, body, err) < 0)
        return -1;

    json_t *args = json_array();
    bool valid = json_object_set_new(body, "args", args) == 0 &&
                 (!skill || json_object_set_new(body, "skill", json_string(skill)) == 0);
    for (size_t i = 2; valid && i < call->operand_count; i++) {
        json_t *word = json_string(call->operands[i]);
        valid = (i == 2 ? json_object_set_new(body, "script", word)
                        : json_array_append_new(args, word)) == 0;
    }
    return valid ? 0 : error_set(err, ERROR_INVALID, "names and arguments must be UTF-8");
}

static int show_run(const json_t *run, struct error *err)
{
    const json_t *out = json_object_get(run, "stdout");
    const json_t *errors = json_object_get(run, "stderr");
    const char *status = json_get_text(run, "status");
    if (io_write_all(STDOUT_FILENO, json_string_value(out), json_string_length(out), err) < 0 ||
        io_write_all(STDERR_FILENO, json_string_value(errors), json_string_length(errors), err) < 0)
        return -1;
    if (json_is_true(json_object_get(run, "truncated")))
        log_warn("the output was cut (SANDBOX_CELL_OUTPUT_BYTES)");
    if (strcmp(status, "timeout") == 0)
        log_error("it ran out of time; see --timeout");
    else if (strcmp(status, "killed") == 0)
        log_error("it was killed: %s", json_get_text(json_object_get(run, "error"), "value"));
    return 0;
}

static int test(const struct invocation *call, struct error *err)
{
    const char *what = call->operands[1];
    bool published = plugin_check_name(what, err) == 0 && access(what, F_OK) < 0;
    cleanup_json json_t *body = published ? json_pack("{s:s}", "plugin", what) : json_object();
    cleanup_json json_t *reply = NULL;
    if ((!published && add_package(call, body, err) < 0) || add_script(call, body, err) < 0 ||
        connection_call_once(&call->settings, NEED_STATE_AND_CODE, "POST", "/v1/plugins/test", body,
                             &reply, err) < 0)
        return -1;
    const json_t *run = json_object_get(reply, "run");
    bool skipped = report(json_object_get(reply, "plugin"));
    if ((option_value(call, "json") ? output_json(reply, err) : show_run(run, err)) < 0)
        return -1;
    int64_t code = json_get_integer(run, "exit_code");
    return code > 0 && code <= UINT8_MAX
               ? (int)code
               : skipped || strcmp(json_get_text(run, "status"), "ok") != 0;
}

static int run(const struct invocation *call, struct error *err)
{
    static const struct cli_action actions[] = {
        {"add", 2, 2, "name json", add},
        {"ls", 1, 1, "json", list},
        {"rm", 2, 2, "json", withdraw},
        {"test", 2, SIZE_MAX, "name skill timeout json", test},
        {0},
    };
    return command_run_action(call, actions, "say add PATH, ls, rm NAME, or test PATH", err);
}

const struct command plugin_command = {
    .name = "plugin",
    .operands = "(add PATH | ls | rm NAME | test (PATH | NAME) [SCRIPT [-- ARG...]])",
    .summary = "Add, list, remove and test plugins of skills",
    .options =
        (const struct cli_option[]){
            {"name", 0, "NAME", "for a folder of skills with no plugin.json (default: its own)",
             NULL},
            {"skill", 0, "NAME", "whose SCRIPT to test, if several have one of that name", NULL},
            {"timeout", 't', "SECONDS", "how long a test may run", NULL},
            JSON_OPTION,
            {0},
        },
    .details =
        "PATH is a folder, or a zip, tar or tar.gz archive, that holds an Agent Plugin\n"
        "(plugin.json), one Agent Skill (SKILL.md), or several (skills/NAME/SKILL.md).\n"
        "A package's MCP servers are ignored.\n\n"
        "`add` publishes it to every agent. Changed files make a new revision.\n"
        "`test` publishes nothing. In a throwaway sandbox it runs SCRIPT and exits as that did,\n"
        "or checks the syntax of every script.\n\n"
        "  berth plugin test examples/word-count scripts/count.py -- /etc/hosts\n"
        "  berth plugin add examples/word-count\n",
    .run = run,
};
