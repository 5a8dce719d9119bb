/* Reading a script. */
#include "cli/source.h"

#include <iconv.h>
#include <regex.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/io.h"
#include "base/utf8.h"
#include "base/util.h"
#include "wire/messages.h"

static int convert(struct buf *code, const char *encoding, struct error *err)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return error_set(err, ERROR_INVALID, "the encoding %s is unknown; save it as UTF-8",
                         encoding);
    cleanup_buf struct buf text = {0};
    size_t room = 4 * code->length;
    size_t left = code->length;
    char *from = code->data;
    char *to = buf_reserve(&text, room);
    bool converted = to && iconv(converter, &from, &left, &to, &room) != (size_t)-1;
    iconv_close(converter);
    if (!converted)
        return error_set(err, ERROR_INVALID, "it is not valid %s; save it as UTF-8", encoding);
    buf_truncate(code, 0);
    buf_append(code, text.data, (size_t)(to - text.data));
    return buf_check(code, err);
}

/* PEP 263: a comment on the first or second line. */
static void find_declared_encoding(const char *code, struct buf *encoding)
{
    regex_t pattern;
    regmatch_t match[3];
    if (regcomp(&pattern, "^([^\n]*\n)?[ \t]*#[^\n]*coding[:=][ \t]*([-_.a-zA-Z0-9]+)",
                REG_EXTENDED))
        return;
    if (regexec(&pattern, code, ARRAY_SIZE(match), match, 0) == 0)
        buf_append(encoding, code + match[2].rm_so, (size_t)(match[2].rm_eo - match[2].rm_so));
    regfree(&pattern);
    if (strcasecmp(buf_text(encoding), "latin-1") == 0) { /* Python's spelling, not iconv's. */
        buf_truncate(encoding, 0);
        buf_puts(encoding, "latin1");
    }
}

static int decode(struct buf *code, struct error *err)
{
    const char *text = buf_text(code);
    if (strncmp(text, "\xff\xfe", 2) == 0 || strncmp(text, "\xfe\xff", 2) == 0)
        return convert(code, "UTF-16", err);
    size_t valid = utf8_valid_prefix(text, code->length);
    if (valid == code->length)
        return 0;

    cleanup_buf struct buf encoding = {0};
    find_declared_encoding(text, &encoding);
    if (encoding.length)
        return convert(code, encoding.data, err);
    size_t line = 1;
    for (size_t i = 0; i < valid; i++)
        line += text[i] == '\n';
    return error_set(err, ERROR_INVALID, "line %zu is not UTF-8; save the file as UTF-8", line);
}

/* Bash would take such a file for one line, and if that begins with #, do nothing and succeed. */
static void mend_bare_cr_endings(struct buf *code)
{
    if (memchr(buf_text(code), '\n', code->length))
        return;
    for (size_t i = 0; i < code->length; i++)
        if (code->data[i] == '\r')
            code->data[i] = '\n';
}

int source_read(const char *path, struct buf *code, struct error *err)
{
    bool from_stdin = strcmp(path, "-") == 0;
    if ((from_stdin ? io_read_all(STDIN_FILENO, MESSAGE_CODE_MAX_BYTES, code, err)
                    : io_read_file(AT_FDCWD, path, MESSAGE_CODE_MAX_BYTES, code, err)) < 0)
        return -1;
    if (decode(code, err) < 0)
        return error_wrap(err, "%s", from_stdin ? "standard input" : path);
    mend_bare_cr_endings(code);
    return 0;
}

bool source_input_is_unread(void)
{
    int waiting = 0;
    return !isatty(STDIN_FILENO) && ioctl(STDIN_FILENO, FIONREAD, &waiting) == 0 && waiting > 0;
}

const char *source_language(const char *path, const struct buf *code)
{
    static const struct {
        const char *language, *endings, *interpreters[4];
    } known[] = {
        {"python", ".py.ipy.", {"python"}},
        {"typescript", ".ts.mts.cts.", {"ts-node", "tsx"}},
        {"javascript", ".js.mjs.cjs.", {"node"}},
        {"bash", ".sh.bash.", {"bash", "/sh", " sh"}},
    };
    cleanup_buf struct buf ending = {0};
    buf_printf(&ending, "%s.", strrchr(path, '.') ? strrchr(path, '.') : "none");
    for (size_t i = 0; i < ARRAY_SIZE(known); i++)
        if (ending.length > 2 && strcasestr(known[i].endings, ending.data))
            return known[i].language;

    const char *line = buf_text(code) + utf8_bom_length(code->data, code->length);
    size_t length = strncmp(line, "#!", 2) == 0 ? strcspn(line, "\n") : 0;
    for (size_t i = 0; i < ARRAY_SIZE(known); i++)
        for (const char *const *name = known[i].interpreters; *name; name++)
            if (memmem(line, length, *name, strlen(*name)))
                return known[i].language;
    return NULL;
}
