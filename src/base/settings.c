/* Loading and checking the settings. */
#include "base/settings.h"

#include <ctype.h>
#include <string.h>

#include "base/io.h"
#include "base/log.h"
#include "base/settings_table.h"
#include "base/utf8.h"
#include "base/util.h"

#define PREFIX "SANDBOX_"
#define ENV_FILE_MAX_BYTES MIB

static const struct setting *find(const char *name, size_t length)
{
    for (const struct setting *setting = settings_table; setting->name; setting++)
        if (strlen(setting->name) == length && memcmp(setting->name, name, length) == 0)
            return setting;
    return NULL;
}

const struct setting *settings_find(const char *name)
{
    return find(name, strlen(name));
}

static bool parse_bool(const char *text, bool *out)
{
    static const char *const words[] = {"false", "true", "0", "1", "no", "yes", "off", "on"};
    for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *out = i % 2;
            return true;
        }
    }
    return false;
}

/* The factor for a suffix such as "", "K", "MB" or " GiB"; 0 for anything else. */
static double unit_factor(const char *suffix)
{
    static const char units[] = "KMGT";
    suffix += strspn(suffix, " ");
    const char *unit = *suffix ? strchr(units, toupper((unsigned char)*suffix)) : NULL;
    const char *rest = unit ? suffix + 1 : suffix;
    if (unit && tolower((unsigned char)*rest) == 'i')
        rest++;
    if (*rest && strcasecmp(rest, "B") != 0)
        return 0;
    return unit ? (double)(INT64_C(1) << 10 * (unit - units + 1)) : 1;
}

static bool parse_number(const struct setting *setting, const char *text, int64_t *out)
{
    size_t length = strspn(text, setting->type == SETTING_COUNT ? "0123456789" : "0123456789.");
    char *end;
    double value = strtod(text, &end);
    if (!length || end != text + length)
        return false;

    double factor = setting->type == SETTING_BYTES ? unit_factor(end) : !*end;
    value *= setting->type == SETTING_CPUS ? 1000 * factor : factor;
    if (factor == 0 || value < (double)setting->min || value > (double)setting->max)
        return false;
    *out = (int64_t)(value + 0.5);
    return true;
}

static int assign(struct settings *settings, const struct setting *setting, const char *text,
                  struct error *err)
{
    void *field = (char *)settings + setting->offset;
    if (setting->type == SETTING_TEXT) {
        *(const char **)field = text;
        return 0;
    }
    /* Compose files and CI systems pass an unset variable on as an empty one. */
    if (!*text)
        return 0;
    if (setting->type == SETTING_BOOL ? parse_bool(text, field)
                                      : parse_number(setting, text, field))
        return 0;

    cleanup_buf struct buf range = {0};
    settings_describe_range(setting, &range);
    return error_set(err, ERROR_INVALID, "%s is \"%.64s\", but must be %s", setting->name, text,
                     buf_text(&range));
}

int settings_set(struct settings *settings, const char *name, const char *text, struct error *err)
{
    const struct setting *setting = settings_find(name);
    if (!setting)
        return error_set(err, ERROR_INVALID, "%.64s is not a setting; see `berth serve --help`",
                         name);
    return assign(settings, setting, text, err);
}

static char *trim(char *text)
{
    text += strspn(text, " \t");
    size_t length = strlen(text);
    while (length && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text;
}

/* Strips quotes and a trailing comment. Returns NULL if a quote is not closed. */
static char *unquote(char *value)
{
    if (*value == '"' || *value == '\'') {
        char *end = strchr(value + 1, *value);
        if (!end)
            return NULL;
        *end = '\0';
        const char *rest = trim(end + 1);
        return !*rest || *rest == '#' ? value + 1 : NULL;
    }
    for (char *c = value; *c; c++)
        if (*c == '#' && (c == value || isblank((unsigned char)c[-1])))
            c[0] = c[1] = '\0';
    return trim(value);
}

static int load_line(struct settings *settings, char *line, struct error *err)
{
    line = trim(line);
    if (!*line || *line == '#')
        return 0;
    if (strncmp(line, "export", 6) == 0 && isblank((unsigned char)line[6]))
        line += 7;
    char *equals = strchr(line, '=');
    if (!equals)
        return error_set(err, ERROR_INVALID, "expected NAME=VALUE");
    *equals = '\0';

    const char *name = trim(line);
    if (strncmp(name, PREFIX, strlen(PREFIX)) != 0)
        return 0; /* The file may be shared with other programs. */
    const char *value = unquote(trim(equals + 1));
    if (!value)
        return error_set(err, ERROR_INVALID, "the quotes around the value of %s do not match",
                         name);
    return settings_set(settings, name, value, err);
}

static int load_env_file(struct settings *settings, const char *path, struct error *err)
{
    struct buf *file = &settings->env_file;
    if (io_read_file(AT_FDCWD, path, ENV_FILE_MAX_BYTES, file, err) < 0)
        return -1;
    if (memchr(file->data, '\0', file->length))
        return error_set(err, ERROR_INVALID, "%s holds NUL bytes; save it as UTF-8, not UTF-16",
                         path);

    char *line = file->data + utf8_bom_length(file->data, file->length);
    for (int number = 1; *line; number++) {
        char *end = line + strcspn(line, "\r\n");
        char *next = end + (end[0] == '\r' && end[1] == '\n' ? 2 : end[0] != '\0');
        *end = '\0';
        if (load_line(settings, line, err) < 0)
            return error_wrap(err, "%s, line %d", path, number);
        line = next;
    }
    return 0;
}

int settings_load(struct settings *settings, const char *env_file, char *const environment[],
                  struct error *err)
{
    *settings = (struct settings){0};
    for (const struct setting *setting = settings_table; setting->name; setting++)
        if (assign(settings, setting, setting->fallback, err) < 0)
            return -1;
    if (env_file && load_env_file(settings, env_file, err) < 0)
        return -1;

    for (size_t i = 0; environment[i]; i++) {
        size_t length = strcspn(environment[i], "=");
        const struct setting *setting =
            environment[i][length] ? find(environment[i], length) : NULL;
        if (setting && assign(settings, setting, environment[i] + length + 1, err) < 0)
            return -1;
    }
    return 0;
}

void settings_free(struct settings *settings)
{
    buf_free(&settings->env_file);
}

void settings_warn_unknown(char *const environment[])
{
    for (size_t i = 0; environment[i]; i++) {
        size_t length = strcspn(environment[i], "=");
        if (strncmp(environment[i], PREFIX, strlen(PREFIX)) == 0 && !find(environment[i], length))
            log_warn("%.*s is not a setting; see `berth serve --help`", (int)length,
                     environment[i]);
    }
}
