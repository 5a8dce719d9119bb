/* HTTP/1.1's syntax, as strictly as a hostile server calls for. No I/O.
 *
 * libcurl does not fit here: it cannot hand over an upgraded connection, and it forgives what a
 * proxy must refuse. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

#define HEAD_MAX_BYTES 32768
#define HEAD_MAX_FIELDS 128

#define LENGTH_UNKNOWN (-1)

struct field {
    const char *name;
    char *value;
};

struct reply_head {
    unsigned status;
    int64_t length; /* from Content-Length, or LENGTH_UNKNOWN */
    bool chunked;
    size_t count;
    struct field fields[HEAD_MAX_FIELDS];
};

bool syntax_is_token(const char *text);
/* Whether it could stand as a field's value: it has no control character but tab. */
bool syntax_is_text(const char *text);

/* Whether the comma-separated list, which may be NULL, has that item in any case. */
bool syntax_list_has(const char *list, const char *item);

/* `lines` are a head's lines, each ended by NUL in place of its line break. It is changed, and the
 * head points into it. */
int syntax_read_head(struct buf *lines, struct reply_head *head, struct error *err);
/* The same for all but the first line, which must be there. */
int syntax_read_fields(struct buf *lines, struct reply_head *head, struct error *err);

/* The first value of that name, or NULL. */
const char *syntax_find_field(const struct reply_head *head, const char *name);

int syntax_read_length(const char *text, int64_t *length, struct error *err);
int syntax_read_chunk_size(const char *line, int64_t *size, struct error *err);
