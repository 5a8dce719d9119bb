/* The words that a shell may offer. */
#include <string.h>

#include "cli/manual/manual.h"

static void put_action(struct buf *out, const char *text)
{
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz");
    if (length && strncmp(text, "berth ", length + 1) != 0)
        buf_printf(out, "%.*s\t\n", (int)length, text);
}

/* Actions begin the choices of the operands, as in "(add PATH | ls)". Where there are too many for
 * that, the operand is ACTION and they begin the indented lines of the details. */
static void put_actions(struct buf *out, const struct command *command)
{
    if (command->operands && strcmp(command->operands, "ACTION") == 0) {
        for (const char *line = command->details; line; line = strchr(line, '\n')) {
            line += *line == '\n';
            if (strspn(line, " ") == 2)
                put_action(out, line + 2);
        }
    }
    for (const char *at = command->operands; at && (at = strpbrk(at, "(|")); at++)
        put_action(out, at + 1 + (at[1] == ' '));
}

static void put_options(struct buf *out, const struct cli_option *option)
{
    for (; option && option->name; option++)
        buf_printf(out, "--%s\t%s\n", option->name, option->help);
}

void manual_put_words(const char *name, struct buf *out)
{
    for (size_t i = 0; all_commands[i]; i++) {
        const struct command *command = all_commands[i];
        if (!name) {
            buf_printf(out, "%s\t%s\n", command->name, command->summary);
        } else if (strcmp(name, command->name) == 0) {
            put_actions(out, command);
            put_options(out, command->options);
            put_options(out, common_options);
        }
    }
}
