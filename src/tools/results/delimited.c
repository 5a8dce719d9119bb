/* Splitting delimited text, and telling it from prose, logs and code. */
#include "tools/results/delimited.h"

#include <ctype.h>
#include <string.h>

#include "base/json.h"
#include "base/util.h"

#define PYTHON_FIELD_LIMIT (128 * KIB)
#define HEADER_MAX_BYTES (256 * KIB)
#define NAME_MAX_BYTES 200
#define TITLE_MAX_LINES 8
#define TRIAL_ROWS 50

static bool is_line_end(char c)
{
    return c == '\n' || c == '\r';
}

static bool has_more_than_spaces(const char *at, const char *end)
{
    while (at < end && *at == ' ')
        at++;
    return at < end;
}

/* Returns the end of the field that starts at `at`, and its value if `value` is not NULL. A quote
 * counts only at the start. */
static inline const char *read_field(const struct delimited *table, const char *at, const char *end,
                                     bool *filled, struct buf *value)
{
    while (table->spaced && at < end && *at == ' ')
        at++;
    for (bool again = false; at < end && *at == '"'; again = true) {
        const char *quote = memchr(at + 1, '"', (size_t)(end - at - 1));
        const char *from = again ? at : at + 1, *to = quote ? quote : end;
        *filled |= has_more_than_spaces(from, to);
        if (value)
            buf_append(value, from, (size_t)(to - from));
        at = quote ? quote + 1 : end;
    }
    const char *from = at;
    while (at < end && *at != table->delimiter && !is_line_end(*at))
        at++;
    *filled |= has_more_than_spaces(from, at);
    if (value)
        buf_append(value, from, (size_t)(at - from));
    return at;
}

struct record {
    struct span text;
    size_t fields, filled;
};

static struct record take_record(const struct delimited *table, struct span *rest)
{
    struct record record = {0};
    const char *at = rest->data, *end = span_end(*rest);
    for (;; at++) {
        bool filled = false;
        at = read_field(table, at, end, &filled, NULL);
        record.fields++;
        record.filled += filled;
        if (at == end || *at != table->delimiter)
            break;
    }
    at += end - at >= 2 && at[0] == '\r' && at[1] == '\n' ? 2 : at < end;
    record.text = (struct span){rest->data, (size_t)(at - rest->data)};
    *rest = (struct span){at, (size_t)(end - at)};
    return record;
}

bool delimited_next_row(struct delimited *table, struct span *rest, struct span *row)
{
    while (rest->length) {
        struct record record = take_record(table, rest);
        if (rest->length == 0 && record.text.length >= 3 &&
            memcmp(record.text.data, "```", 3) == 0) {
            table->fenced = true;
        } else if (record.filled) {
            table->ragged += record.fields != table->columns;
            table->long_rows |= record.text.length >= PYTHON_FIELD_LIMIT;
            *row = record.text;
            return true;
        } else {
            table->blank_rows |= !is_line_end(record.text.data[0]);
        }
    }
    return false;
}

bool delimited_next_field(const struct delimited *table, struct span *row, struct buf *value)
{
    if (!row->data)
        return false;
    bool filled = false;
    buf_truncate(value, 0);
    const char *end = span_end(*row), *at = read_field(table, row->data, end, &filled, value);
    bool more = at < end && *at == table->delimiter;
    *row = more ? (struct span){at + 1, (size_t)(end - at - 1)} : (struct span){0};
    return true;
}

enum scan_type delimited_type(struct span value)
{
    enum scan_type type = json_scan_type(json_scan(value));
    return type == SCAN_INTEGER || type == SCAN_FLOAT ? type
           : value.length                             ? SCAN_STRING
                                                      : SCAN_NULL;
}

static size_t count_of(const char *text, const char *set)
{
    size_t count = 0;
    for (; *text; text++)
        count += strchr(set, *text) != NULL;
    return count;
}

/* Whether a person might call a column this. With few columns, chance makes tables of more. */
static bool is_name(const char *name, size_t position, size_t columns)
{
    size_t length = strlen(name);
    if (length > NAME_MAX_BYTES || strpbrk(name, "{}=;") || (*name && strchr("[<*/", *name)) ||
        count_of(name, "([") != count_of(name, ")]") || (columns < 4 && count_of(name, " ") > 4))
        return false;
    for (const char *colon = name; (colon = strchr(colon, ':')); colon++)
        if (colon > name && isdigit((unsigned char)colon[-1]) && isdigit((unsigned char)colon[1]))
            return false;
    /* A number is data, unless it is a year or a month over a column of its own. */
    if (count_of(name, "0123456789") && count_of(name, "0123456789+-./, ") == length)
        return position && length >= 4 && (!strncmp(name, "19", 2) || !strncmp(name, "20", 2));
    return true;
}

static bool check_header(struct delimited *table)
{
    cleanup_buf struct buf name = {0};
    cleanup_json json_t *seen = json_object();
    struct span rest = table->header;
    for (size_t i = 0; delimited_next_field(table, &rest, &name); i++) {
        if (!is_name(buf_text(&name), i, table->columns))
            return false;
        json_object_set_new_nocheck(seen, buf_text(&name), json_null());
    }
    table->repeated_names = json_object_size(seen) < table->columns;
    return true;
}

/* What the first rows say of a header. */
struct trial {
    size_t rows;
    size_t numbers;
    size_t echoes; /* rows with a field that equals its column's name, as in a log */
};

static void try_row(const struct delimited *table, struct span row, struct trial *trial)
{
    cleanup_buf struct buf name = {0}, value = {0};
    bool echo = false;
    for (struct span names = table->header;
         delimited_next_field(table, &names, &name) && delimited_next_field(table, &row, &value);) {
        enum scan_type type = delimited_type(span_of(&value));
        trial->numbers += type == SCAN_INTEGER || type == SCAN_FLOAT;
        echo |= name.length && strcmp(buf_text(&name), buf_text(&value)) == 0;
    }
    trial->rows++;
    trial->echoes += echo;
}

static bool is_spaced(const struct delimited *table)
{
    const char *at = memchr(table->header.data, table->delimiter, table->header.length);
    return table->delimiter != '\t' && at && at + 1 < span_end(table->header) && at[1] == ' ';
}

static size_t count_lines(struct span text)
{
    size_t lines = 0;
    for (const char *at = text.data, *end = span_end(text); at < end; at++)
        lines += *at == '\n' || (*at == '\r' && (at + 1 == end || at[1] != '\n'));
    return lines;
}

static bool try_header(struct delimited *table, struct span rest, bool declared)
{
    if (rest.length == 0 || table->header.length > HEADER_MAX_BYTES)
        return false;
    table->spaced = is_spaced(table);
    struct span header = table->header;
    table->columns = take_record(table, &header).fields;
    if (header.length || !check_header(table))
        return false;

    struct delimited copy = *table;
    struct trial trial = {0};
    for (struct span row; trial.rows < TRIAL_ROWS && delimited_next_row(&copy, &rest, &row);)
        try_row(table, row, &trial);
    if (copy.ragged * 5 > trial.rows || trial.echoes * 5 > trial.rows)
        return false;
    /* Prose has a space after each comma, and anything may follow a first line. */
    if (table->spaced && !declared)
        return table->columns > 2 && trial.rows > 1 && trial.numbers * 2 >= trial.rows;
    return trial.rows > (table->skipped_lines && !declared ? 2 : 0);
}

static bool try_delimiter(struct span text, bool declared, struct delimited *table)
{
    struct span rest = text;
    for (int i = 0; i <= TITLE_MAX_LINES && rest.length; i++) {
        struct record record = take_record(table, &rest);
        if (record.filled < 2 || (declared && i == 0))
            continue;
        struct delimited guess = *table;
        guess.header = record.text;
        guess.skipped_lines =
            count_lines((struct span){text.data, (size_t)(record.text.data - text.data)});
        bool comment = memcmp(record.text.data, "# ", 2) == 0;
        if (!comment && try_header(&guess, rest, declared)) {
            *table = guess;
            return true;
        }
        /* A title may have a comma in it, but then it is written as prose. */
        if (!comment && !is_spaced(&guess))
            return false;
    }
    return false;
}

bool delimited_detect(struct span text, struct delimited *table)
{
    if (text.length > 5 && strncasecmp(text.data, "sep=", 4) == 0 && is_line_end(text.data[5])) {
        *table = (struct delimited){.delimiter = text.data[4]};
        return strchr(",;\t|:^~", text.data[4]) && text.data[4] && try_delimiter(text, true, table);
    }
    *table = (struct delimited){0};
    for (const char *delimiter = "\t;,"; *delimiter; delimiter++) {
        struct delimited guess = {.delimiter = *delimiter};
        if (try_delimiter(text, false, &guess) && guess.columns > table->columns)
            *table = guess;
    }
    return table->columns > 0;
}
