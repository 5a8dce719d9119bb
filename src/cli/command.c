/* Parsing a command's options, and its --help. */
#include "cli/command.h"

#include <getopt.h>
#include <math.h>
#include <string.h>

#include "base/io.h"
#include "base/list.h"
#include "base/log.h"
#include "base/util.h"
#include "cli/interrupt.h"

#define MAX_OPTIONS 24
#define FIRST_LONG_ONLY 256

const struct cli_option common_options[] = {
    {"state-dir", 0, "DIR", "the service's state folder", "SANDBOX_STATE_DIR"},
    {"env-file", 0, "FILE", "read settings from FILE; the environment overrides it", NULL},
    {"help", 'h', NULL, "show this text", NULL},
    {0},
};

struct option_list {
    const struct cli_option *options[MAX_OPTIONS];
    size_t count;
};

static struct option_list options_of(const struct command *command)
{
    struct option_list list = {.count = 0};
    const struct cli_option *tables[] = {command->options, common_options};
    for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
        for (const struct cli_option *option = tables[i]; option && option->name; option++)
            list.options[list.count++] = option;
    return list;
}

const char *option_next(const struct invocation *call, const char *name, size_t *cursor)
{
    while (*cursor < call->given_count) {
        const struct given_option *given = &call->given[(*cursor)++];
        if (strcmp(given->option->name, name) == 0)
            return given->value;
    }
    return NULL;
}

const char *option_value(const struct invocation *call, const char *name)
{
    const char *last = NULL;
    size_t cursor = 0;
    for (const char *value; (value = option_next(call, name, &cursor));)
        last = value;
    return last;
}

int option_put_timeout(const struct invocation *call, json_t *body, struct error *err)
{
    const char *text = option_value(call, "timeout");
    if (!text)
        return 0;
    char *end;
    double seconds = strtod(text, &end);
    if (end == text || *end || !isfinite(seconds) || seconds <= 0)
        return error_set(err, ERROR_INVALID, "--timeout takes a number of seconds, not \"%s\"",
                         text);
    return json_object_set_new(body, "timeout_seconds", json_real(seconds)) < 0
               ? error_no_memory(err)
               : 0;
}

int command_misuse(const struct invocation *call, const char *message)
{
    log_error("%s (see `berth %s --help`)", message, call->command->name);
    return EXIT_USAGE;
}

int command_run_action(const struct invocation *call, const struct cli_action *actions,
                       const char *usage, struct error *err)
{
    const struct cli_action *action = actions;
    while (action->name &&
           (call->operand_count < action->least || call->operand_count > action->most ||
            strcmp(call->operands[0], action->name) != 0))
        action++;
    if (!action->name)
        return command_misuse(call, usage);
    for (const struct cli_option *option = call->command->options; option->name; option++) {
        if (option_value(call, option->name) && !list_has(action->options, option->name)) {
            error_format(err, ERROR_INVALID, "%s takes no --%s", action->name, option->name);
            return command_misuse(call, err->message);
        }
    }
    return action->run(call, err);
}

int command_print(const struct buf *text, struct error *err)
{
    return buf_check(text, err) < 0 ? -1
                                    : io_write_all(STDOUT_FILENO, text->data, text->length, err);
}

static int print_help(const struct command *command, struct error *err)
{
    cleanup_buf struct buf text = {0};
    buf_printf(&text, "Usage: berth %s [OPTIONS]%s%s\n\n%s.\n\n", command->name,
               command->operands ? " " : "", command->operands ? command->operands : "",
               command->summary);
    struct option_list list = options_of(command);
    for (size_t i = 0; i < list.count; i++) {
        const struct cli_option *option = list.options[i];
        size_t start = text.length;
        buf_printf(&text, "  %c%c%c --%s %s", option->letter ? '-' : ' ',
                   option->letter ? option->letter : ' ', option->letter ? ',' : ' ', option->name,
                   option->value ? option->value : "");
        buf_printf(&text, "%*s%s\n", MAX(28 - (int)(text.length - start), 1), "", option->help);
    }
    if (command->details)
        buf_printf(&text, "\n%s", command->details);
    if (command->lists_settings)
        settings_describe_text(&text);
    return command_print(&text, err);
}

static int refuse_option(const struct command *command, int code, char **argv, struct error *err)
{
    const char letter[] = {'-', (char)optopt, '\0'};
    const char *word =
        code == '?' && optopt && optopt < FIRST_LONG_ONLY ? letter : argv[optind - 1];
    if (code == ':')
        return error_set(err, ERROR_INVALID, "%s needs a value", word);
    return error_set(err, ERROR_INVALID, "unknown option %s%s", word,
                     command == &run_command ? "; put a script's own options after --" : "");
}

static int parse(struct invocation *call, int argc, char **argv, struct error *err)
{
    struct option_list list = options_of(call->command);
    struct option table[MAX_OPTIONS + 1] = {{0}};
    cleanup_buf struct buf letters = {0};
    buf_puts(&letters, ":");
    for (size_t i = 0; i < list.count; i++) {
        const struct cli_option *option = list.options[i];
        table[i] = (struct option){option->name, option->value != NULL, NULL,
                                   option->letter ? option->letter : FIRST_LONG_ONLY + (int)i};
        if (option->letter)
            buf_printf(&letters, "%c%s", option->letter, option->value ? ":" : "");
    }

    for (int code; (code = getopt_long(argc, argv, buf_text(&letters), table, NULL)) != -1;) {
        size_t i = 0;
        while (i < list.count && table[i].val != code)
            i++;
        if (i == list.count)
            return refuse_option(call->command, code, argv, err);
        struct given_option *longer =
            reallocarray(call->given, call->given_count + 1, sizeof *longer);
        if (!longer)
            return error_no_memory(err);
        call->given = longer;
        call->given[call->given_count++] =
            (struct given_option){list.options[i], optarg ? optarg : ""};
    }
    call->operands = argv + optind;
    call->operand_count = (size_t)(argc - optind);
    if (call->operand_count && !call->command->operands)
        return error_set(err, ERROR_INVALID, "unexpected argument %s", call->operands[0]);
    return 0;
}

static int perform(struct invocation *call, struct error *err)
{
    if (option_value(call, "help"))
        return print_help(call->command, err);
    if (settings_load(&call->settings, option_value(call, "env-file"), environ, err) < 0)
        return -1;
    for (size_t i = 0; i < call->given_count; i++) {
        const char *setting = call->given[i].option->setting;
        if (setting && settings_set(&call->settings, setting, call->given[i].value, err) < 0)
            return -1;
    }
    return call->command->run(call, err);
}

int command_main(const struct command *command, int argc, char **argv)
{
    struct error err;
    struct invocation call = {.command = command};
    int status = EXIT_USAGE;
    if (parse(&call, argc, argv, &err) < 0) {
        command_misuse(&call, err.message);
    } else if ((status = perform(&call, &err)) < 0) {
        interrupt_deliver();
        log_error("%s", err.message);
        status = command->failure_status ? command->failure_status : EXIT_FAILURE;
    }
    settings_free(&call.settings);
    free(call.given);
    interrupt_deliver();
    return status;
}
