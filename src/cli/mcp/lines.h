/* Standard input and output, as one message a line. */
#pragma once

#include <pthread.h>

#include "base/json_scan.h"

struct line_reader {
    size_t max_bytes;
    bool at_end;
    struct buf text;
    size_t start;  /* of the next line in `text` */
    size_t looked; /* how far `text` is known to hold no further newline */
    bool skipping; /* the rest of a line that was too long */
};

/* Reads once. */
int lines_fill(struct line_reader *reader, struct error *err);

enum line_kind {
    LINE_NONE, /* until more has been read */
    LINE_WHOLE,
    LINE_TOO_LONG, /* only its beginning is given */
};

/* *line lasts until the next lines_fill. */
enum line_kind lines_next(struct line_reader *reader, struct span *line);

struct line_writer {
    pthread_mutex_t mutex;
    _Atomic bool broken; /* nobody is reading */
};

/* Writes JSON as one line. Any thread may call. */
void lines_write(struct line_writer *writer, struct span json);
