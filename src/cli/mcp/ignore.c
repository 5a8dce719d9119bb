/* Patterns as gitignore(5) has them. Each is kept as a list of globs, one for each name. */
#include "cli/mcp/ignore.h"

#include <fnmatch.h>
#include <string.h>

#include "base/utf8.h"

struct rule {
    size_t depth;
    size_t start, end; /* in `globs`, where each is ended by NUL */
    bool negated;
    bool folders_only;
    bool anchored; /* or else it is about the last name alone */
};

void ignore_free(struct ignore *ignore)
{
    buf_free(&ignore->rules);
    buf_free(&ignore->globs);
}

/* Returns what follows the character, escape or set at `at`, or NULL if that is unfinished. */
static const char *skip_element(const char *at, const char *end)
{
    if (*at == '\\')
        return end - at > 1 ? at + 2 : NULL;
    if (*at++ != '[')
        return at;
    at += at < end && (*at == '!' || *at == '^');
    for (const char *first = at; at < end; at++) {
        if (*at == ']' && at > first)
            return at + 1;
        if (*at == '\\' && end - at > 1) {
            at++;
        } else if (*at == '[' && end - at > 2 && at[1] == ':') {
            const char *close = memchr(at + 2, ']', (size_t)(end - at - 2));
            at = close && close > at + 2 && close[-1] == ':' ? close : at;
        }
    }
    return NULL;
}

static const char *without_trailing_spaces(const char *at, const char *end)
{
    const char *kept = at;
    while (at < end) {
        bool is_space = *at == ' ';
        at += *at == '\\' && end - at > 1 ? 2 : 1;
        kept = is_space ? kept : at;
    }
    return kept;
}

static bool spans_folders(const char *glob)
{
    size_t stars = strspn(glob, "*");
    return stars >= 2 && !glob[stars];
}

static void add_line(struct ignore *ignore, size_t depth, const char *at, const char *end)
{
    struct buf *globs = &ignore->globs;
    end = without_trailing_spaces(at, end - (at < end && end[-1] == '\r'));
    if (at == end || *at == '#')
        return;
    struct rule rule = {.depth = depth, .start = globs->length, .negated = *at == '!'};
    at += rule.negated;
    rule.folders_only = at < end && end[-1] == '/';
    end -= rule.folders_only;
    if (at >= end)
        return;
    rule.anchored = memchr(at, '/', (size_t)(end - at)) != NULL;
    at += rule.anchored && *at == '/';

    size_t last = globs->length;
    for (const char *next; at < end; at = next) {
        /* To git it matches nothing, where fnmatch would take it literally. */
        if (!(next = skip_element(at, end))) {
            buf_truncate(globs, rule.start);
            return;
        }
        bool is_slash = next[-1] == '/';
        buf_append(globs, is_slash ? "" : at, is_slash ? 1 : (size_t)(next - at));
        last = is_slash ? globs->length : last;
    }
    /* At the end, two stars stand for what is inside a folder, and not for the folder itself. */
    if (rule.anchored && !globs->failed && spans_folders(buf_text(globs) + last))
        buf_append(globs, "\0*", 2);
    buf_append(globs, "", 1);
    rule.end = globs->length;
    buf_append(&ignore->rules, &rule, sizeof rule);
}

int ignore_add(struct ignore *ignore, size_t depth, const struct buf *text, struct error *err)
{
    const char *at = buf_text(text);
    /* Git would read on, and quietly ignore nothing. */
    if (strlen(at) != text->length)
        return error_set(err, ERROR_INVALID,
                         "it holds NUL bytes, as UTF-16 does; save it as UTF-8");
    const char *stray = strchr(at, '\r');
    if (stray && stray[1] && !strchr(at, '\n'))
        return error_set(err, ERROR_INVALID, "its lines end in CR alone; save it with LF or CRLF");

    for (at += utf8_bom_length(at, text->length); *at;) {
        const char *end = strchrnul(at, '\n');
        add_line(ignore, depth, at, end);
        at = *end ? end + 1 : end;
    }
    return buf_check(&ignore->globs, err) < 0 ? -1 : buf_check(&ignore->rules, err);
}

void ignore_leave(struct ignore *ignore, size_t depth)
{
    const struct rule *rules = BUF_ITEMS(&ignore->rules, struct rule);
    size_t count = BUF_COUNT(&ignore->rules, struct rule);
    while (count && rules[count - 1].depth >= depth)
        count--;
    buf_truncate(&ignore->globs, count ? rules[count - 1].end : 0);
    buf_truncate(&ignore->rules, count * sizeof *rules);
}

/* Only the latest pair of stars is ever tried again, so no pattern takes exponential time. */
static bool globs_match(const char *glob, const char *end, const char *const names[], size_t count)
{
    const char *retry = NULL;
    for (size_t i = 0, spanned = 0; i < count;) {
        if (glob < end && spans_folders(glob)) {
            retry = glob += strlen(glob) + 1;
            spanned = i;
        } else if (glob < end && fnmatch(glob, names[i], 0) == 0) {
            glob += strlen(glob) + 1;
            i++;
        } else if (retry) {
            glob = retry;
            i = ++spanned;
        } else {
            return false;
        }
    }
    return glob == end;
}

bool ignore_matches(const struct ignore *ignore, const char *const names[], size_t count,
                    bool is_folder)
{
    for (size_t i = BUF_COUNT(&ignore->rules, struct rule); i--;) {
        const struct rule *rule = &BUF_ITEMS(&ignore->rules, struct rule)[i];
        size_t first = rule->anchored ? rule->depth : count - 1;
        if ((is_folder || !rule->folders_only) &&
            globs_match(ignore->globs.data + rule->start, ignore->globs.data + rule->end,
                        names + first, count - first))
            return !rule->negated;
    }
    return false;
}
