/* Reading and checking the parts of an HTTP message. */
#include "http/syntax.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t"
#define DIGITS "0123456789"
/* So that no number overflows. */
#define LENGTH_MAX_DIGITS 18
#define CHUNK_SIZE_MAX_DIGITS 15

bool syntax_is_token(const char *text)
{
    const char *at = text;
    while (*at && (isalnum((unsigned char)*at) || strchr("!#$%&'*+-.^_`|~", *at)))
        at++;
    return !*at && at > text;
}

bool syntax_is_text(const char *text)
{
    while (*text == '\t' || ((unsigned char)*text >= ' ' && *text != 0x7f))
        text++;
    return !*text;
}

static size_t without_last_blanks(const char *text, size_t length)
{
    while (length && strchr(BLANKS, text[length - 1]))
        length--;
    return length;
}

/* Steps through a list such as "a, b=1": returns the next item, without the blanks around it, and
 * its length. NULL at the end. */
static const char *next_item(const char **list, size_t *length)
{
    if (!*list)
        return NULL;
    const char *item = *list + strspn(*list, BLANKS);
    const char *end = strchrnul(item, ',');
    *length = without_last_blanks(item, (size_t)(end - item));
    *list = *end ? end + 1 : NULL;
    return item;
}

bool syntax_list_has(const char *list, const char *item)
{
    size_t length;
    for (const char *each; (each = next_item(&list, &length));)
        if (length && length == strlen(item) && strncasecmp(each, item, length) == 0)
            return true;
    return false;
}

int syntax_read_length(const char *text, int64_t *length, struct error *err)
{
    size_t digits = strspn(text, DIGITS);
    if (!digits || digits > LENGTH_MAX_DIGITS || text[digits])
        return error_set(err, ERROR_INVALID, "Content-Length is not a number");
    int64_t number = strtoll(text, NULL, 10);
    if (*length != LENGTH_UNKNOWN && *length != number)
        return error_set(err, ERROR_INVALID, "there are two values of Content-Length");
    *length = number;
    return 0;
}

int syntax_read_chunk_size(const char *line, int64_t *size, struct error *err)
{
    size_t digits = strspn(line, DIGITS "abcdefABCDEF");
    char next = line[digits + strspn(line + digits, BLANKS)];
    if (!digits || digits - strspn(line, "0") > CHUNK_SIZE_MAX_DIGITS || (next && next != ';'))
        return error_set(err, ERROR_INVALID, "a chunk's size is not a number");
    *size = strtoll(line, NULL, 16);
    return 0;
}

static int read_status(const char *line, unsigned *status, struct error *err)
{
    bool known = strncmp(line, "HTTP/1.1 ", 9) == 0 || strncmp(line, "HTTP/1.0 ", 9) == 0;
    if (!known || strspn(line + 9, DIGITS) != 3 || line[9] == '0' || (line[12] && line[12] != ' '))
        return error_set(err, ERROR_INVALID, "it does not begin with the status line of HTTP/1");
    *status = (unsigned)strtoul(line + 9, NULL, 10);
    return 0;
}

static int read_field(char *line, struct reply_head *head, struct error *err)
{
    char *value = strchr(line, ':');
    if (value)
        *value++ = '\0';
    if (!value || !syntax_is_token(line))
        return error_set(err, ERROR_INVALID, "a header's name is malformed");
    if (head->count == HEAD_MAX_FIELDS)
        return error_set(err, ERROR_INVALID, "it has more than %d headers", HEAD_MAX_FIELDS);
    value += strspn(value, BLANKS);
    value[without_last_blanks(value, strlen(value))] = '\0';
    head->fields[head->count++] = (struct field){line, value};

    if (strcasecmp(line, "Content-Length") == 0)
        return syntax_read_length(value, &head->length, err);
    if (strcasecmp(line, "Transfer-Encoding") != 0)
        return 0;
    if (head->chunked || strcasecmp(value, "chunked") != 0)
        return error_set(err, ERROR_INVALID, "its Transfer-Encoding is not just \"chunked\"");
    head->chunked = true;
    return 0;
}

int syntax_read_fields(struct buf *lines, struct reply_head *head, struct error *err)
{
    *head = (struct reply_head){.length = LENGTH_UNKNOWN};
    for (size_t at = strlen(lines->data) + 1, length; at < lines->length; at += length + 1) {
        length = strlen(lines->data + at);
        if (read_field(lines->data + at, head, err) < 0)
            return -1;
    }
    if (head->chunked && head->length != LENGTH_UNKNOWN)
        return error_set(err, ERROR_INVALID, "it has both Content-Length and Transfer-Encoding");
    return 0;
}

int syntax_read_head(struct buf *lines, struct reply_head *head, struct error *err)
{
    unsigned status;
    if (read_status(buf_text(lines), &status, err) < 0 || syntax_read_fields(lines, head, err) < 0)
        return -1;
    head->status = status;
    return 0;
}

const char *syntax_find_field(const struct reply_head *head, const char *name)
{
    for (size_t i = 0; i < head->count; i++)
        if (strcasecmp(head->fields[i].name, name) == 0)
            return head->fields[i].value;
    return NULL;
}
