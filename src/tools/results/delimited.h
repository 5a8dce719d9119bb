/* CSV and TSV. Records are split exactly as Python's csv module splits them, since that is what
 * will load the file whose rows we count. */
#pragma once

#include "base/json_scan.h"

struct delimited {
    char delimiter;
    bool spaced;          /* spaces follow each delimiter */
    size_t skipped_lines; /* above the header: sep=, a title, comments */
    struct span header;
    size_t columns;
    bool repeated_names;

    /* Set by delimited_next_row, of what it has passed. */
    bool blank_rows; /* some have only delimiters and spaces */
    bool fenced;     /* the last line closes a Markdown code block */
    bool long_rows;  /* some may pass Python's limit on a field */
    size_t ragged;   /* how many have more or fewer fields than the header */
};

/* Whether the text, which has no BOM, begins as a table with a header. In doubt it does not: a
 * document's receipt still shows how it starts, but a false table's misleads. */
bool delimited_detect(struct span text, struct delimited *table);

/* Takes the next row that is not blank from the front of `rest`. A row includes its line end. */
bool delimited_next_row(struct delimited *table, struct span *rest, struct span *row);

/* Takes a field from the front of a row, and puts its value in `value`. After the last one,
 * row->data is NULL. */
bool delimited_next_field(const struct delimited *table, struct span *row, struct buf *value);

/* SCAN_INTEGER, SCAN_FLOAT, SCAN_NULL if it is empty, or else SCAN_STRING. */
enum scan_type delimited_type(struct span value);
