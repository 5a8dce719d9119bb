/* berth settings */
#include <unistd.h>

#include "cli/command.h"

static int run(const struct invocation *call, struct error *err)
{
    settings_warn_unknown(environ);
    cleanup_buf struct buf text = {0};
    if (option_value(call, "markdown"))
        settings_describe_markdown(&text);
    else
        settings_describe_text(&text);
    return command_print(&text, err);
}

const struct command settings_command = {
    .name = "settings",
    .summary = "Check the settings in the environment, and list all with their defaults",
    .options =
        (const struct cli_option[]){{"markdown", 0, NULL, "as the manual's tables", NULL}, {0}},
    .run = run,
};
