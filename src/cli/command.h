/* Commands and their options, as data. Parsing and --help both come from it. */
#pragma once

#include "base/json.h"
#include "base/settings.h"

#define EXIT_USAGE 2
#define EXIT_BERTH_FAILED 125 /* where other statuses are the code's own, as with docker run */

struct cli_option {
    const char *name;  /* "--name" */
    char letter;       /* or 0 */
    const char *value; /* what --help calls its value; NULL for a switch */
    const char *help;
    const char *setting; /* the setting that it overrides, or NULL */
};

#define JSON_OPTION                                    \
    {                                                  \
        "json", 0, NULL, "print the API's reply", NULL \
    }

struct given_option {
    const struct cli_option *option;
    const char *value;
};

/* One call of a command. It borrows from argv. */
struct invocation {
    const struct command *command;
    struct given_option *given;
    size_t given_count;
    char **operands;
    size_t operand_count;
    struct settings settings;
};

struct command {
    const char *name;
    const char *operands; /* for --help; NULL if it takes none */
    const char *summary;
    const char *details;              /* or NULL */
    const struct cli_option *options; /* ends with a NULL name */
    bool lists_settings;
    int failure_status; /* to exit with after an error; 0 means 1 */
    /* Returns the exit status, or -1 with an error. */
    int (*run)(const struct invocation *call, struct error *err);
};

/* One of the things that a command such as `berth key` does. Its first operand says which. */
struct cli_action {
    const char *name;
    size_t least, most;  /* operands, with the action's own name */
    const char *options; /* those of the command's own that it takes, as in base/list.h */
    int (*run)(const struct invocation *call, struct error *err);
};

/* In the order of --help. Each ends with a NULL. */
extern const struct command *const all_commands[];
extern const struct cli_option common_options[];

extern const struct command backup_command, controller_command, cp_command, delegate_command,
    doctor_command, key_command, ls_command, manual_command, mcp_command, plugin_command,
    reap_command, restore_command, rm_command, run_command, serve_command, settings_command,
    shell_command, status_command, template_command;

/* Parses argv, whose first word is the command's name, runs the command, and returns its status. */
int command_main(const struct command *command, int argc, char **argv);

/* Runs the action that the operands fit, or else is a misuse, with `usage`. `actions` ends with a
 * NULL name. */
int command_run_action(const struct invocation *call, const struct cli_action *actions,
                       const char *usage, struct error *err);

/* The value of the last use of an option, "" for a switch, or NULL if it was not given. */
const char *option_value(const struct invocation *call, const char *name);

/* Each use in turn. *cursor starts at 0. */
const char *option_next(const struct invocation *call, const char *name, size_t *cursor);

/* Adds --timeout, if it was given, to the body of a request. */
int option_put_timeout(const struct invocation *call, json_t *body, struct error *err);

/* Logs what is wrong with the command line, and returns EXIT_USAGE. */
int command_misuse(const struct invocation *call, const char *message);

/* Writes the text to standard output. */
int command_print(const struct buf *text, struct error *err);
