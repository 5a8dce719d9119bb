/* Profiling the sampled rows, and fitting the profile to a receipt. */
#include "tools/results/receipt.h"

#include <string.h>

#include "base/utf8.h"
#include "base/util.h"
#include "tools/results/excerpt.h"

#define RECEIPT_BYTES 1150
#define COLUMNS_MIN_BYTES 300
#define COLUMNS_MAX 1000 /* that are counted */
#define NAME_BYTES 60
#define EXAMPLE_BYTES 40
#define BESIDE_BYTES 160
#define SAMPLE_ROWS 3
#define SAMPLE_ROW_BYTES 150
#define LINE_BYTES 200

struct column {
    struct buf name, example;
    unsigned types; /* a bit for each scan_type */
    size_t rows;    /* that have it */
};

struct profile {
    struct buf columns;
    json_t *index; /* from a name to its column's number */
    size_t rows;
};

static void profile_free(struct profile *profile)
{
    for (size_t i = 0; i < BUF_COUNT(&profile->columns, struct column); i++) {
        buf_free(&BUF_ITEMS(&profile->columns, struct column)[i].name);
        buf_free(&BUF_ITEMS(&profile->columns, struct column)[i].example);
    }
    buf_free(&profile->columns);
    json_decref(profile->index);
}
#define cleanup_profile __attribute__((cleanup(profile_free)))

/* Returns the column if it still wants an example, which an empty value is not. */
static struct column *note_value(struct profile *profile, struct span name, enum scan_type type)
{
    size_t count = BUF_COUNT(&profile->columns, struct column);
    const json_t *known = json_object_get(profile->index, name.data);
    if (!known) {
        if (count == COLUMNS_MAX || !buf_reserve(&profile->columns, sizeof(struct column)))
            return NULL;
        struct column column = {0};
        excerpt_text(&column.name, name, NAME_BYTES);
        buf_append(&profile->columns, &column, sizeof column);
        json_object_set_new_nocheck(profile->index, name.data, json_integer((json_int_t)count));
    }
    struct column *column = BUF_ITEMS(&profile->columns, struct column) +
                            (known ? (size_t)json_integer_value(known) : count);
    column->types |= 1U << type;
    column->rows++;
    const char *example = buf_text(&column->example);
    if (type == SCAN_NULL || (*example && strcmp(example, "[]") != 0 && strcmp(example, "{}") != 0))
        return NULL;
    buf_truncate(&column->example, 0);
    return column;
}

static void note_object(struct profile *profile, struct span row)
{
    cleanup_buf struct buf name = {0};
    struct json_walk walk = json_walk_of(row);
    struct span key, value;
    for (size_t i = 0; i < COLUMNS_MAX && json_walk_next(&walk, &key, &value); i++) {
        buf_truncate(&name, 0);
        json_scan_unescape(&name, key);
        struct column *column = note_value(profile, span_of(&name), json_scan_type(value));
        if (column)
            excerpt_value(&column->example, value, 2 * EXAMPLE_BYTES);
    }
}

static void note_record(struct profile *profile, const struct delimited *table, struct span row)
{
    cleanup_buf struct buf name = {0}, value = {0}, numbered = {0};
    struct span names = table->header;
    for (size_t i = 0; i < COLUMNS_MAX && delimited_next_field(table, &names, &name) &&
                       delimited_next_field(table, &row, &value);
         i++) {
        /* Such rows load as lists. */
        buf_truncate(&numbered, 0);
        if (table->repeated_names)
            buf_printf(&numbered, "[%zu] ", i);
        buf_append(&numbered, name.data, name.length);
        struct column *column =
            note_value(profile, span_of(&numbered), delimited_type(span_of(&value)));
        if (column)
            excerpt_text(&column->example, span_of(&value), 2 * EXAMPLE_BYTES);
    }
}

/* Whether the rows have columns. */
static bool profile_rows(struct profile *profile, const struct shape *shape)
{
    *profile = (struct profile){.index = json_object(), .rows = shape->sampled};
    for (size_t i = 0; i < shape->sampled; i++) {
        if (shape->format == FORMAT_TABLE)
            note_record(profile, &shape->table, shape->sample[i]);
        else if (json_scan_type(shape->sample[i]) == SCAN_OBJECT)
            note_object(profile, shape->sample[i]);
        else
            return false;
    }
    return profile->columns.length > 0;
}

static size_t size_of(const json_t *value)
{
    return json_dumpb(value, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY);
}

static json_t *describe_column(const struct column *column, size_t rows, size_t example_bytes)
{
    static const char *const names[] = {
        [SCAN_OBJECT] = "dict", [SCAN_ARRAY] = "list",  [SCAN_STRING] = "str",
        [SCAN_INTEGER] = "int", [SCAN_FLOAT] = "float", [SCAN_BOOL] = "bool",
        [SCAN_NULL] = "null",
    };
    cleanup_buf struct buf text = {0};
    unsigned types = column->types | (column->rows < rows ? 1U << SCAN_NULL : 0);
    for (size_t type = SCAN_OBJECT; type < ARRAY_SIZE(names); type++)
        if (types & (1U << type))
            buf_printf(&text, "%s%s", text.length ? "|" : "", names[type]);
    if (example_bytes && column->example.length) {
        buf_puts(&text, " = ");
        excerpt_text(&text, span_of(&column->example), example_bytes);
    }
    return json_text(buf_text(&text), text.length);
}

/* Examples get shorter, and then go, before any column does. */
static void add_columns(json_t *receipt, const struct profile *profile, size_t room)
{
    static const size_t example_bytes[] = {EXAMPLE_BYTES, 30, 20, 10, 0};
    const struct column *columns = BUF_ITEMS(&profile->columns, struct column);
    size_t count = BUF_COUNT(&profile->columns, struct column), shown = 0;
    for (size_t attempt = 0, i = 0; i < count && attempt < ARRAY_SIZE(example_bytes); attempt++) {
        json_t *described = json_object();
        for (i = 0; i < count; i++) {
            const char *name = buf_text(&columns[i].name);
            json_object_set_new(
                described, name,
                describe_column(&columns[i], profile->rows, example_bytes[attempt]));
            if (size_of(described) > room) {
                json_object_del(described, name);
                break;
            }
        }
        shown = json_object_size(described);
        json_object_set_new(receipt, "columns", described);
    }
    if (shown < count)
        json_object_set_new(receipt, "more_columns",
                            count == COLUMNS_MAX ? json_sprintf("at least %zu", count - shown)
                                                 : json_integer((json_int_t)(count - shown)));
}

/* The value itself if it is short, or else how it starts. */
static json_t *brief(struct span value, size_t limit)
{
    cleanup_buf struct buf text = {0};
    if (excerpt_fit(value, limit) == value.length)
        return excerpt_tree(value);
    excerpt_value(&text, value, limit);
    return json_text(buf_text(&text), text.length);
}

static void put_rows_at(struct buf *out, const struct shape *shape)
{
    for (size_t i = 0; i < shape->depth; i++) {
        buf_puts(out, i ? "." : "");
        excerpt_value(out, shape->path[i].key, NAME_BYTES);
    }
}

/* A total or a cursor beside the rows is how a model learns that there are more to fetch. */
static void add_beside(json_t *receipt, const struct shape *shape)
{
    cleanup_json json_t *beside = json_object();
    struct json_walk walk = json_walk_of(shape->depth ? shape->value : (struct span){0});
    struct span key, value;
    for (int i = 0; i < 16 && json_walk_next(&walk, &key, &value) && key.length; i++) {
        cleanup_buf struct buf name = {0};
        if (key.data == shape->path[0].key.data)
            continue;
        excerpt_value(&name, key, NAME_BYTES);
        json_object_set_new(beside, buf_text(&name), brief(value, BESIDE_BYTES / 2));
        if (size_of(beside) > BESIDE_BYTES)
            json_object_del(beside, buf_text(&name));
    }
    if (json_object_size(beside))
        json_object_set(receipt, "beside_rows", beside);
}

void receipt_describe(json_t *receipt, const struct shape *shape, size_t head_bytes,
                      size_t reserved)
{
    if (!shape->has_rows) {
        if (head_bytes && shape->format != FORMAT_BINARY)
            json_object_set_new(receipt, "head",
                                json_text(shape->data.data, excerpt_fit(shape->data, head_bytes)));
        return;
    }
    cleanup_buf struct buf at = {0};
    put_rows_at(&at, shape);
    json_object_set_new(receipt, "rows", json_integer((json_int_t)shape->rows));
    json_object_set_new(receipt, "rows_at",
                        json_ctext(shape->depth ? buf_text(&at) : "(top level)"));
    add_beside(receipt, shape);

    cleanup_profile struct profile profile = {0};
    if (profile_rows(&profile, shape)) {
        size_t used = MIN(size_of(receipt) + reserved, RECEIPT_BYTES - COLUMNS_MIN_BYTES);
        add_columns(receipt, &profile, RECEIPT_BYTES - used);
        return;
    }
    json_t *sample = json_array();
    for (size_t i = 0; i < MIN(shape->sampled, SAMPLE_ROWS); i++)
        json_array_append_new(sample, brief(shape->sample[i], SAMPLE_ROW_BYTES));
    json_object_set_new(receipt, "sample", sample);
}

void receipt_line(struct buf *out, const struct shape *shape)
{
    static const char *const names[] = {
        [FORMAT_TEXT] = "text", [FORMAT_BINARY] = "binary",
        [FORMAT_JSON] = "JSON", [FORMAT_JSON_LINES] = "JSON Lines",
        [FORMAT_TABLE] = "CSV",
    };
    cleanup_buf struct buf line = {0};
    buf_puts(&line, strcmp(shape_extension(shape), "tsv") == 0 ? "TSV" : names[shape->format]);
    if (shape->has_rows)
        buf_printf(&line, ", %zu row%s%s", shape->rows, shape->rows == 1 ? "" : "s",
                   shape->depth ? " at " : "");
    put_rows_at(&line, shape);

    cleanup_profile struct profile profile = {0};
    size_t count = profile_rows(&profile, shape) ? BUF_COUNT(&profile.columns, struct column) : 0;
    for (size_t i = 0; i < count && line.length <= LINE_BYTES; i++)
        buf_printf(&line, "%s%s", i ? ", " : ": ",
                   buf_text(&BUF_ITEMS(&profile.columns, struct column)[i].name));
    for (size_t i = 0; i < line.length; i++)
        if ((unsigned char)line.data[i] < ' ')
            line.data[i] = ' ';
    excerpt_text(out, span_of(&line), LINE_BYTES);
}
