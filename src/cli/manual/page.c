/* The generated sections of the man page. */
#include <string.h>

#include "base/settings_table.h"
#include "cli/manual/manual.h"

static void put_span(struct buf *out, const char *text, size_t length)
{
    for (const char *c = text; c < text + length; c++) {
        if (*c == '.' && c == text)
            buf_puts(out, "\\&"); /* or the line would be a request */
        const char *escape = *c == '\\'   ? "\\e"
                             : *c == '-'  ? "\\-"
                             : *c == '\'' ? "\\(aq"
                             : *c == '`'  ? "\\(ga"
                                          : NULL;
        buf_append(out, escape ? escape : c, escape ? strlen(escape) : 1);
    }
}

static void put_text(struct buf *out, const char *before, const char *text, const char *after)
{
    buf_puts(out, before);
    put_span(out, text, strlen(text));
    buf_puts(out, after);
}

static void put_options(struct buf *out, const struct cli_option *option)
{
    for (; option && option->name; option++) {
        buf_puts(out, ".TP\n");
        if (option->letter)
            buf_printf(out, "\\fB\\-%c\\fR, ", option->letter);
        put_text(out, "\\fB\\-\\-", option->name, "\\fR");
        if (option->value)
            put_text(out, " \\fI", option->value, "\\fR");
        put_text(out, "\n", option->help, "\n");
    }
}

/* Indented lines keep their layout. */
static void put_details(struct buf *out, const char *text)
{
    buf_puts(out, ".PP\n");
    while (*text) {
        size_t length = strcspn(text, "\n");
        buf_puts(out, !length ? ".PP" : *text == ' ' ? ".nf\n" : "");
        put_span(out, text, length);
        buf_puts(out, *text == ' ' ? "\n.fi\n" : "\n");
        text += length + (text[length] != '\0');
    }
}

static void put_command(struct buf *out, const struct command *command)
{
    put_text(out, ".SS berth ", command->name, "\n");
    put_text(out, "\\fBberth ", command->name, "\\fR [OPTIONS]");
    if (command->operands)
        put_text(out, " ", command->operands, "");
    put_text(out, "\n.PP\n", command->summary, ".\n");
    put_options(out, command->options);
    if (command->details)
        put_details(out, command->details);
}

static void put_setting(struct buf *out, const struct setting *setting)
{
    if (setting == settings_table || strcmp(setting->group, setting[-1].group) != 0)
        put_text(out, ".SS ", setting->group, "\n");
    put_text(out, ".TP\n\\fB", setting->name, "\\fR=");
    put_text(out, "", setting->fallback, "\n");
    put_text(out, "", setting->help, "\n");
    if (setting->type == SETTING_TEXT)
        return;
    buf_puts(out, "It is ");
    settings_describe_range(setting, out);
    buf_puts(out, ".\n");
}

void manual_put_sections(struct buf *out)
{
    buf_puts(out, ".SH OPTIONS\nEvery command takes these.\n");
    put_options(out, common_options);
    buf_puts(out, ".SH COMMANDS\n");
    for (size_t i = 0; all_commands[i]; i++)
        put_command(out, all_commands[i]);
    buf_puts(out, ".SH ENVIRONMENT\nEach setting is shown with its default.\n");
    for (const struct setting *setting = settings_table; setting->name; setting++)
        put_setting(out, setting);
}
