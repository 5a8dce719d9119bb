/* Reading multipart/form-data (RFC 7578). */
#include "server/e2b/files/multipart.h"

#include <string.h>

#include "base/percent.h"
#include "base/util.h"

#define BOUNDARY_MAX_BYTES 200
#define CRLF "\r\n"
#define BLANKS " \t"

/* Appends a token or a quoted string, and returns what follows it. Browsers do not escape a
 * backslash, so it counts as an escape only where it must be one. */
static const char *read_value(const char *at, struct buf *value)
{
    if (*at != '"') {
        size_t length = strcspn(at, ";" BLANKS);
        buf_append(value, at, length);
        return at + length;
    }
    for (at++; *at && *at != '"'; at++) {
        at += *at == '\\' && (at[1] == '\\' || at[1] == '"');
        buf_append(value, at, 1);
    }
    return at;
}

/* In a header's value of the form `kind; name=value; ...`. Leaves `value` empty if it is absent. */
static bool find_parameter(const char *header, const char *name, struct buf *value)
{
    for (const char *at = header; (at = strchr(at, ';'));) {
        at += 1 + strspn(at + 1, BLANKS);
        size_t length = strcspn(at, "=;");
        bool wanted = length == strlen(name) && strncasecmp(at, name, length) == 0;
        at += length;
        if (*at != '=')
            continue;
        at = read_value(at + 1, value);
        if (wanted)
            return true;
        buf_truncate(value, 0);
    }
    return false;
}

/* HTML's forms escape these three and nothing else, not even the percent sign. */
static void unescape_filename(const char *text, struct buf *filename)
{
    static const char *const escapes[] = {"%22\"", "%0D\r", "%0A\n"};
    while (*text) {
        size_t i = 0;
        while (i < ARRAY_SIZE(escapes) && strncmp(text, escapes[i], 3) != 0)
            i++;
        buf_append(filename, i < ARRAY_SIZE(escapes) ? escapes[i] + 3 : text, 1);
        text += i < ARRAY_SIZE(escapes) ? 3 : 1;
    }
}

static int read_filename(const char *disposition, struct buf *filename, struct error *err)
{
    cleanup_buf struct buf value = {0};
    if (find_parameter(disposition, "filename*", &value)) {
        const char *quote = strrchr(buf_text(&value), '\'');
        if (strncasecmp(buf_text(&value), "UTF-8'", 6) != 0)
            return error_set(err, ERROR_INVALID, "a part's filename* must be in UTF-8");
        if (percent_decode(filename, quote + 1, strlen(quote + 1), err) < 0)
            return error_wrap(err, "a part's filename*");
    } else if (find_parameter(disposition, "filename", &value)) {
        unescape_filename(buf_text(&value), filename);
    }
    return value.failed ? error_no_memory(err) : buf_check(filename, err);
}

/* `name` is a line's end, the header's name and a colon. The caller frees the result. */
static char *find_header(const char *head, const char *name)
{
    const char *at = strcasestr(head, name);
    at = at ? at + strlen(name) + strspn(at + strlen(name), BLANKS) : "";
    return strndup(at, strcspn(at, CRLF));
}

static bool is_unencoded(const char *encoding)
{
    return !*encoding || strcasecmp(encoding, "binary") == 0 || strcasecmp(encoding, "8bit") == 0 ||
           strcasecmp(encoding, "7bit") == 0;
}

static int begin_part(const struct multipart *parser, const char *data, size_t length,
                      struct error *err)
{
    if (memchr(data, '\0', length))
        return error_set(err, ERROR_INVALID, "a part's headers hold a NUL");
    cleanup_free char *head = strndup(data, length);
    cleanup_free char *disposition = head ? find_header(head, CRLF "Content-Disposition:") : NULL;
    cleanup_free char *encoding =
        head ? find_header(head, CRLF "Content-Transfer-Encoding:") : NULL;
    if (!disposition || !encoding)
        return error_no_memory(err);
    if (!is_unencoded(encoding))
        return error_set(err, ERROR_INVALID, "a part is encoded as %.40s; send its bytes",
                         encoding);

    cleanup_buf struct buf name = {0};
    cleanup_buf struct buf filename = {0};
    find_parameter(disposition, "name", &name);
    if (buf_check(&name, err) < 0 || read_filename(disposition, &filename, err) < 0)
        return -1;
    return parser->sink.begin(parser->sink.context, buf_text(&name), buf_text(&filename), err);
}

/* Each step returns how many bytes it has used, and 0 if it needs more. */

/* From the end of a boundary, whose line's end is thus still there, to the empty line. */
static ssize_t step_head(struct multipart *parser, const char *data, size_t size, struct error *err)
{
    const char *end = memmem(data, MIN(size, MULTIPART_HEAD_MAX_BYTES), CRLF CRLF, 4);
    if (!end && size >= MULTIPART_HEAD_MAX_BYTES)
        return error_set(err, ERROR_INVALID, "a part's headers are longer than %zu bytes",
                         MULTIPART_HEAD_MAX_BYTES);
    if (!end)
        return 0;
    parser->state = MULTIPART_BODY;
    return begin_part(parser, data, (size_t)(end - data), err) < 0 ? -1 : end + 4 - data;
}

static ssize_t pass_on(const struct multipart *parser, const char *data, size_t size,
                       struct error *err)
{
    bool wanted = size && parser->state == MULTIPART_BODY;
    return wanted && parser->sink.data(parser->sink.context, data, size, err) < 0 ? -1
                                                                                  : (ssize_t)size;
}

static ssize_t step_body(struct multipart *parser, const char *data, size_t size, struct error *err)
{
    size_t length = parser->delimiter.length;
    const char *found = memmem(data, size, parser->delimiter.data, length);
    if (found != data)
        return pass_on(parser, data, found ? (size_t)(found - data) : size - MIN(size, length - 1),
                       err);
    if (size < length + 2)
        return 0;

    /* A line that merely begins like the delimiter is data. */
    const char *after = data + length;
    bool closes = memcmp(after, "--", 2) == 0;
    if (!closes && memcmp(after, CRLF, 2) != 0 && *after != ' ' && *after != '\t')
        return pass_on(parser, data, length, err);
    if (parser->state == MULTIPART_BODY && parser->sink.end(parser->sink.context, err) < 0)
        return -1;
    parser->state = closes ? MULTIPART_EPILOGUE : MULTIPART_HEAD;
    return (ssize_t)length;
}

int multipart_feed(struct multipart *parser, const char *data, size_t size, struct error *err)
{
    struct buf *pending = &parser->pending;
    buf_append(pending, data, size);
    if (buf_check(pending, err) < 0)
        return -1;
    size_t used = 0;
    for (ssize_t step = 1; step && parser->state != MULTIPART_EPILOGUE; used += (size_t)step) {
        step = (parser->state == MULTIPART_HEAD ? step_head : step_body)(
            parser, pending->data + used, pending->length - used, err);
        if (step < 0)
            return -1;
    }
    buf_consume(pending, parser->state == MULTIPART_EPILOGUE ? pending->length : used);
    return 0;
}

int multipart_finish(const struct multipart *parser, struct error *err)
{
    if (parser->state != MULTIPART_EPILOGUE)
        return error_set(err, ERROR_INVALID, "the multipart body ends before its last boundary");
    return 0;
}

int multipart_start(struct multipart *parser, const char *content_type,
                    const struct multipart_sink *sink, struct error *err)
{
    cleanup_buf struct buf boundary = {0};
    find_parameter(content_type, "boundary", &boundary);
    if (!boundary.length || boundary.length > BOUNDARY_MAX_BYTES)
        return error_set(err, ERROR_INVALID, "Content-Type needs a boundary of 1 to %d bytes",
                         BOUNDARY_MAX_BYTES);
    parser->sink = *sink;
    buf_printf(&parser->delimiter, CRLF "--%s", boundary.data);
    buf_puts(&parser->pending, CRLF); /* The first delimiter needs no line before it. */
    return buf_check(&parser->delimiter, err);
}

void multipart_free(struct multipart *parser)
{
    buf_free(&parser->delimiter);
    buf_free(&parser->pending);
}
