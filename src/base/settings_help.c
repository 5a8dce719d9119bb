/* The settings table as text for people: --help, the reference page and error messages. */
#include <inttypes.h>
#include <string.h>

#include "base/settings_table.h"

#define HELP_WIDTH 80
#define HELP_INDENT "      "

static void describe_bound(const struct setting *setting, int64_t value, struct buf *out)
{
    if (setting->type == SETTING_CPUS) {
        buf_printf(out, "%g", (double)value / 1000);
        return;
    }
    static const char *const units[] = {"", "K", "M", "G", "T"};
    size_t unit = 0;
    for (; setting->type == SETTING_BYTES && value && value % 1024 == 0 && unit < 4; unit++)
        value /= 1024;
    buf_printf(out, "%" PRId64 "%s", value, units[unit]);
}

void settings_describe_range(const struct setting *setting, struct buf *out)
{
    static const char *const kinds[] = {
        [SETTING_TEXT] = "text",
        [SETTING_BOOL] = "true or false",
        [SETTING_COUNT] = "a whole number",
        [SETTING_BYTES] = "a size",
        [SETTING_CPUS] = "a number",
    };
    buf_puts(out, kinds[setting->type]);
    if (setting->max) {
        buf_puts(out, " from ");
        describe_bound(setting, setting->min, out);
        buf_puts(out, " to ");
        describe_bound(setting, setting->max, out);
    }
}

static bool starts_group(const struct setting *setting)
{
    return setting == settings_table || strcmp(setting->group, setting[-1].group) != 0;
}

static void append_wrapped(struct buf *out, const char *text)
{
    while (*text) {
        size_t length = strlen(text);
        if (length > HELP_WIDTH - strlen(HELP_INDENT)) {
            const char *space = memrchr(text, ' ', HELP_WIDTH - strlen(HELP_INDENT) + 1);
            length = space ? (size_t)(space - text) : length;
        }
        buf_printf(out, HELP_INDENT "%.*s\n", (int)length, text);
        text += length + (text[length] == ' ');
    }
}

void settings_describe_text(struct buf *out)
{
    for (const struct setting *setting = settings_table; setting->name; setting++) {
        if (starts_group(setting))
            buf_printf(out, "\nSettings: %s\n", setting->group);
        buf_printf(out, "  %s=%s\n", setting->name, setting->fallback);
        append_wrapped(out, setting->help);
    }
}

void settings_describe_markdown(struct buf *out)
{
    for (const struct setting *setting = settings_table; setting->name; setting++) {
        if (starts_group(setting))
            buf_printf(out,
                       "\n## %s\n\n| Setting | Default | Values | Meaning |\n|---|---|---|---|\n",
                       setting->group);
        buf_printf(out, *setting->fallback ? "| `%s` | `%s` | " : "| `%s` | %s| ", setting->name,
                   setting->fallback);
        settings_describe_range(setting, out);
        buf_printf(out, " | %s |\n", setting->help);
    }
}
