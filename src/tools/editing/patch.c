/* Parsing a patch. */
#include "tools/editing/patch.h"

#include <ctype.h>
#include <string.h>

#include "base/utf8.h"
#include "base/util.h"
#include "tools/direct/model_text.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
#define HEADER_ADVICE "a section opens with [path#TAG], exactly as read_workspace printed it"
#define FORMS_ADVICE                                                                               \
    "write PUT N.=M: (replace lines N to M), PUT <N: or PUT >N: (insert), CUT N.=M (delete), REM " \
    "or MV dest"

struct parser {
    struct patch *patch;
    struct section *section;
    struct operation *filling; /* the PUT that body rows belong to */
    size_t row;
    bool after_blank;
    bool ended;
};

static int refuse(struct error *err, const char *advice)
{
    return error_set(err, ERROR_INVALID, "%s", advice);
}

/* Steps over `word` and the blanks after it, if it comes next. */
static bool take(const char **at, const char *word)
{
    if (!starts_with(*at, word))
        return false;
    *at += strlen(word);
    *at += strspn(*at, " \t");
    return true;
}

static int take_number(const char **at, size_t *number, struct error *err)
{
    char *end;
    if (!isdigit((unsigned char)**at))
        return refuse(err, "a line number is missing; " FORMS_ADVICE);
    *number = strtoul(*at, &end, 10);
    *at = end;
    take(at, "");
    if (**at == '*')
        return refuse(err, "the block forms (N*) are not supported; give the block's first and "
                           "last lines, as N.=M");
    if (!*number || *number > TEXT_MAX_BYTES)
        return refuse(err, "no file has that line; they are numbered from 1, <1 is the top and >$ "
                           "the end");
    return 0;
}

static int take_place(const char **at, struct operation *operation, struct error *err)
{
    struct line_range *lines = &operation->lines;
    operation->place = take(at, "<") ? PLACE_BEFORE : take(at, ">") ? PLACE_AFTER : PLACE_RANGE;
    if (operation->place == PLACE_AFTER && take(at, "$")) {
        operation->place = PLACE_END;
        return 0;
    }
    if (take_number(at, &lines->first, err) < 0)
        return -1;
    lines->last = lines->first;
    if (operation->place == PLACE_BEFORE && lines->first == 1)
        operation->place = PLACE_TOP;
    if (operation->place == PLACE_RANGE && take(at, ".=") && take_number(at, &lines->last, err) < 0)
        return -1;
    if (lines->last < lines->first)
        return refuse(err,
                      "the range is reversed; N.=M is the first line and the last, not a count");
    if (lines->last - lines->first >= PATCH_MAX_SPAN)
        return error_set(err, ERROR_INVALID, "a range has at most %d lines; use run_code",
                         PATCH_MAX_SPAN);
    return 0;
}

static int take_name(const char **at, struct operation *operation, struct error *err)
{
    if (!take(at, "@"))
        return 0;
    size_t length = strspn(*at, NAME_CHARACTERS);
    if (!length || length > REGISTER_NAME_MAX || !strchr(" \t:", (*at)[length]))
        return error_set(err, ERROR_INVALID,
                         "a register's name is 1 to %d ASCII letters, digits, _ and -",
                         REGISTER_NAME_MAX);
    memcpy(operation->name, *at, length);
    take(at, operation->name);
    return 0;
}

static int parse_operation(struct parser *parser, const char *at, enum verb verb, struct error *err)
{
    struct buf *all = &parser->patch->operations;
    struct operation operation = {.section = (size_t)(parser->section - parser->patch->sections),
                                  .row = parser->row,
                                  .verb = verb};
    if (take_place(&at, &operation, err) < 0 || take_name(&at, &operation, err) < 0)
        return -1;
    bool colon = take(&at, ":");
    bool range = operation.place == PLACE_RANGE;
    if (*at && colon)
        return refuse(err, "nothing may follow the colon; put the text on the next row, after a +");
    if (*at || (verb == VERB_CUT && !range))
        return refuse(err, FORMS_ADVICE);
    if (colon && (verb == VERB_CUT || *operation.name))
        return refuse(err, "a CUT or a paste has no colon and no + rows");
    if (verb == VERB_PUT && !colon && range && !*operation.name)
        return refuse(err, "end it with a colon and give + rows, or name the @register to paste");
    if (verb == VERB_PUT && !colon)
        operation.verb = VERB_PASTE;

    size_t count = BUF_COUNT(all, struct operation);
    if (count == PATCH_MAX_OPERATIONS)
        return error_set(err, ERROR_TOO_LARGE, "a patch has at most %d operations; split it",
                         PATCH_MAX_OPERATIONS);
    buf_append(all, &operation, sizeof operation);
    if (buf_check(all, err) < 0)
        return -1;
    parser->section->operation_count++;
    parser->filling = colon ? &BUF_ITEMS(all, struct operation)[count] : NULL;
    return 0;
}

static int parse_header(struct parser *parser, char *row, struct error *err)
{
    struct patch *patch = parser->patch;
    char *mark = strrchr(row, '#');
    if (!mark || strspn(mark + 1, "0123456789ABCDEFabcdef") != 4 || strcmp(mark + 5, "]") != 0)
        return refuse(err, HEADER_ADVICE "; for a new file, use write_file");
    uint16_t tag = (uint16_t)strtoul(mark + 1, NULL, 16);
    cleanup_buf struct buf path = {0};
    *mark = '\0';
    if (model_path_clean(row + 1, &path, err) < 0)
        return -1;

    for (size_t i = 0; i < patch->section_count; i++) {
        parser->section = &patch->sections[i];
        if (strcmp(parser->section->path.data, path.data) == 0)
            return parser->section->tag == tag
                       ? 0
                       : refuse(err, "this file has another tag above; use only its latest");
    }
    if (patch->section_count == PATCH_MAX_FILES)
        return error_set(err, ERROR_TOO_LARGE, "a patch has at most %d files; split it",
                         PATCH_MAX_FILES);
    parser->section = &patch->sections[patch->section_count++];
    *parser->section = (struct section){.path = path, .tag = tag};
    path = (struct buf){0};
    return 0;
}

static int parse_command(struct parser *parser, char *row, struct error *err)
{
    const char *at = row;
    struct section *section = parser->section;
    if (strcmp(row, "*** Begin Patch") == 0 && !section)
        return 0;
    if (strcmp(row, "*** End Patch") == 0) {
        parser->ended = true;
        return 0;
    }
    if (*row == '[')
        return parse_header(parser, row, err);
    if (!section)
        return refuse(err, HEADER_ADVICE);
    if (take(&at, "PUT "))
        return parse_operation(parser, at, VERB_PUT, err);
    if (take(&at, "CUT "))
        return parse_operation(parser, at, VERB_CUT, err);
    if (take(&at, "MV "))
        return section->destination.length ? refuse(err, "a file can have only one MV")
                                           : model_path_clean(at, &section->destination, err);
    if (strcmp(row, "REM") != 0)
        return refuse(err, "each new line starts with +, and there are no context or - rows; for "
                           "an operation, " FORMS_ADVICE);
    section->remove = true;
    return 0;
}

static int parse_body_row(struct parser *parser, struct span row, struct error *err)
{
    if (!parser->filling)
        return refuse(err, "a + row must follow a PUT that ends in a colon");
    if (parser->after_blank)
        return refuse(err, "a blank row comes before it; write an empty line as a lone +");
    buf_append(&parser->filling->body, row.data + 1, row.length - 1);
    buf_puts(&parser->filling->body, "\n");
    return buf_check(&parser->filling->body, err);
}

static int parse_row(struct parser *parser, struct span row, struct error *err)
{
    if (row.length && *row.data == '+')
        return parse_body_row(parser, row, err);
    while (row.length && isblank((unsigned char)row.data[row.length - 1]))
        row.length--;
    parser->after_blank = !row.length;
    if (!row.length)
        return 0;
    if (parser->ended)
        return refuse(err, "nothing may follow *** End Patch");
    if (memchr(row.data, '\0', row.length))
        return refuse(err, "it holds a NUL");
    cleanup_free char *command = strndup(row.data, row.length);
    parser->filling = NULL;
    return command ? parse_command(parser, command, err) : error_no_memory(err);
}

static int check_section(const struct patch *patch, const struct section *section,
                         struct error *err)
{
    bool does_more = section->operation_count || section->destination.length;
    if (section->remove == does_more)
        return refuse(err, does_more ? "REM deletes the file, so it must be alone in its section"
                                     : "its section has no operation; " FORMS_ADVICE);
    for (size_t i = 0; section->destination.length && i < patch->section_count; i++) {
        const struct section *other = &patch->sections[i];
        if (strcmp(section->destination.data, other->path.data) == 0 ||
            (other != section &&
             strcmp(section->destination.data, buf_text(&other->destination)) == 0))
            return refuse(err, "MV needs a name that no file has, nor this patch uses otherwise");
    }
    return 0;
}

static int check_whole(const struct patch *patch, struct error *err)
{
    if (!patch->section_count)
        return refuse(err, "the patch is empty; " HEADER_ADVICE);
    PATCH_FOR_EACH (operation, patch, PATCH_ANY_SECTION)
        if (operation->verb == VERB_PUT && !operation->body.length)
            return error_set(err, ERROR_INVALID,
                             "patch row %zu: the PUT has no + rows; to delete lines, use CUT N.=M",
                             operation->row);
    for (size_t i = 0; i < patch->section_count; i++)
        if (check_section(patch, &patch->sections[i], err) < 0)
            return error_wrap(err, "%.300s", patch->sections[i].path.data);
    return 0;
}

int patch_parse(struct span source, struct patch *patch, struct error *err)
{
    struct parser parser = {.patch = patch};
    for (size_t at = utf8_bom_length(source.data, source.length); at < source.length;) {
        const char *end = memchr(source.data + at, '\n', source.length - at);
        struct span row = {source.data + at,
                           (end ? (size_t)(end - source.data) : source.length) - at};
        at += row.length + 1;
        row.length -= row.length && row.data[row.length - 1] == '\r';
        parser.row++;
        if (parse_row(&parser, row, err) < 0)
            return error_wrap(err, "patch row %zu (%.*s)", parser.row, (int)MIN(row.length, 80),
                              row.data);
    }
    return check_whole(patch, err);
}

void patch_free(struct patch *patch)
{
    for (size_t i = 0; i < patch->section_count; i++) {
        buf_free(&patch->sections[i].path);
        buf_free(&patch->sections[i].destination);
    }
    PATCH_FOR_EACH (operation, patch, PATCH_ANY_SECTION)
        buf_free(&operation->body);
    buf_free(&patch->operations);
}

struct operation *patch_next(const struct patch *patch, size_t section,
                             const struct operation *previous)
{
    struct operation *all = BUF_ITEMS(&patch->operations, struct operation);
    size_t count = BUF_COUNT(&patch->operations, struct operation);
    for (size_t i = previous ? (size_t)(previous - all) + 1 : 0; i < count; i++)
        if (section == PATCH_ANY_SECTION || all[i].section == section)
            return &all[i];
    return NULL;
}
