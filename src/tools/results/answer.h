/* Taking an MCP CallToolResult apart, to find the data in it once. Pure. */
#pragma once

#include "base/json_scan.h"

/* Text that is short enough to be quoted in a receipt. */
#define REMARK_MAX_BYTES 240

/* A content block that is not text. Its spans are JSON values. */
struct block {
    struct span whole;
    struct span base64; /* of an image, audio or a blob; or none */
    struct span mime_type, uri;
    bool is_image;
};

enum {
    DATA_TEXT,
    DATA_STRUCTURED,
    DATA_LINKS,
    DATA_COUNT
};

/* Zero-initialise it. It borrows from the JSON. */
struct answer {
    /* As it came. */
    bool is_error;
    struct span content, structured;
    struct buf text;   /* the text blocks, a line break between them */
    struct buf blocks; /* the others, as struct block */
    bool has_media;
    bool echoes_media; /* `structured` is a copy of the blocks */

    /* As data. Any may be empty, and none repeats another. */
    struct span data[DATA_COUNT];
    struct buf remark;   /* a few words that came beside DATA_TEXT */
    struct block source; /* the embedded resource, if DATA_TEXT is just that */
    size_t bytes;        /* that a model would read, without the media */

    /* Private. */
    struct buf parts, resources, joined, unwrapped, links;
};

int answer_read(struct span json, struct answer *answer, struct error *err);
void answer_free(struct answer *answer);
#define cleanup_answer __attribute__((cleanup(answer_free)))
