/* What a cell did, gathered from its events and its reply, as a model should read it. Pure. */
#pragma once

#include "base/json.h"

#define REPORT_MAX_IMAGES 8
/* In base64. Models' APIs refuse an image of 5 MB, and with it the whole conversation. */
#define REPORT_IMAGE_MAX_BYTES ((size_t)4 << 20)
#define REPORT_IMAGES_MAX_BYTES ((size_t)8 << 20)

/* Zero-initialise it. */
struct report {
    struct buf output; /* stdout, with the values where they were shown */
    struct buf errors; /* stderr */
    json_t *images;    /* MCP image blocks, or NULL */
    size_t image_bytes;
    size_t images_left_out;
};

void report_free(struct report *report);
#define cleanup_report __attribute__((cleanup(report_free)))

/* An event as POST /v1/run streams them. */
void report_add(struct report *report, const json_t *event);

/* All that the code printed, showed and raised. */
void report_put_output(const struct report *report, const json_t *reply, struct buf *out);

/* Lines in brackets: how it ended, its files, lost variables and notices. At most `room` bytes. */
void report_put_notes(const struct report *report, const json_t *reply, size_t room,
                      struct buf *out);
