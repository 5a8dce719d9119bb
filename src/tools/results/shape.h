/* What some bytes hold, and where their rows are. Pure, and linear in their size. */
#pragma once

#include "tools/results/delimited.h"

#define SHAPE_SAMPLE_ROWS 256
#define SHAPE_MAX_DEPTH 2

enum shape_format {
    FORMAT_TEXT,
    FORMAT_BINARY,
    FORMAT_JSON,
    FORMAT_JSON_LINES,
    FORMAT_TABLE
};

struct shape_step {
    struct span key;
    size_t position; /* among the object's members */
};

/* It borrows the bytes. */
struct shape {
    struct span data;
    enum shape_format format;
    bool is_utf8;

    bool has_rows;
    size_t rows;
    /* The first rows, and others from all over. Each is a JSON value or a table's row. */
    struct span sample[SHAPE_SAMPLE_ROWS];
    size_t sampled;

    struct span value; /* FORMAT_JSON: the whole */
    struct span list;  /* the array of rows in it, if it has one */
    struct shape_step path[SHAPE_MAX_DEPTH];
    size_t depth;

    struct delimited table; /* FORMAT_TABLE */
};

void shape_find(struct span data, struct shape *shape);

/* Appends as much as fits both limits, and makes the shape tell of that. The cut is at a row, so
 * that the rest still parses; if not even one fits, what is left is FORMAT_TEXT. */
void shape_cut(struct shape *shape, size_t max_rows, size_t max_bytes, struct buf *out);

/* Whether it is a list with nothing in it, with nothing beside it that might say "not yet". */
bool shape_is_empty(const struct shape *shape);

/* "json", "csv" and so on; "txt" or "bin" if that is all we know. */
const char *shape_extension(const struct shape *shape);
