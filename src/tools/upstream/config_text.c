/* What editors allow in the file of servers beyond JSON: comments and variables. */
#include <string.h>

#include "base/util.h"
#include "tools/upstream/config.h"
#include "tools/upstream/secrets.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

static size_t comment_length(const char *text)
{
    if (starts_with(text, "//"))
        return strcspn(text, "\n");
    const char *end = starts_with(text, "/*") ? strstr(text + 2, "*/") : NULL;
    return end ? (size_t)(end + 2 - text) : 0;
}

void config_blank_comments(struct buf *text)
{
    char *comma = NULL;
    bool in_string = false;
    for (size_t i = 0; i < text->length; i++) {
        char *c = text->data + i;
        if (in_string) {
            in_string = *c != '"';
            i += *c == '\\';
            continue;
        }
        /* Line breaks stay, so that an error names the right line. */
        for (size_t left = comment_length(c); left--;)
            c[left] = c[left] == '\n' ? '\n' : ' ';
        if (comma && (*c == '}' || *c == ']'))
            *comma = ' ';
        if (!strchr(" \t\r\n", *c))
            comma = *c == ',' ? c : NULL;
        in_string = *c == '"';
    }
}

/* `inside` is what stands between the braces. */
static int expand_one(struct buf *out, char *inside, json_t *secrets, struct error *err)
{
    if (starts_with(inside, "input:") || starts_with(inside, "workspaceFolder"))
        return error_set(err, ERROR_INVALID,
                         "only an editor can fill in ${%s}; write the value, or ${VARIABLE}",
                         inside);
    char *name = inside + (starts_with(inside, "env:") ? strlen("env:") : 0);
    char *end = name + strspn(name, NAME_CHARACTERS);
    const char *fallback = starts_with(end, ":-") ? end + 2 : NULL;
    if (end == name || (*name >= '0' && *name <= '9') || (*end && !fallback)) {
        buf_printf(out, "${%s}", inside); /* It is meant for a shell. */
        return 0;
    }
    *end = '\0';
    const char *value = getenv(strcmp(name, "userHome") == 0 ? "HOME" : name);
    if (fallback && (!value || !*value))
        value = fallback;
    if (!value)
        return error_set(err, ERROR_INVALID,
                         "the variable %s is not set; set it, or write ${%s:-default}", name, name);
    secrets_add(secrets, name, value);
    buf_puts(out, value);
    return 0;
}

int config_expand(struct buf *out, const char *text, json_t *secrets, struct error *err)
{
    const char *open, *close;
    while ((open = strstr(text, "${")) && (close = strchr(open, '}'))) {
        buf_append(out, text, (size_t)(open - text));
        cleanup_free char *inside = strndup(open + 2, (size_t)(close - open - 2));
        if (!inside)
            return error_no_memory(err);
        if (expand_one(out, inside, secrets, err) < 0)
            return -1;
        text = close + 1;
    }
    buf_puts(out, text);
    return buf_check(out, err);
}
