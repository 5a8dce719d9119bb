/* What became of each file of a copy, as a few lines for a model. */
#pragma once

#include "base/buf.h"

enum fate {
    FATE_COPIED,
    FATE_UNCHANGED,
    FATE_KEPT, /* only the destination has changed */
    FATE_CONFLICT,
    FATE_IGNORED,
    FATE_LEFT_OUT,
    FATE_FAILED,
    FATE_COUNT,
};

/* Zero-initialise it. */
struct summary {
    size_t counts[FATE_COUNT];
    struct buf names[FATE_COUNT];
};

void summary_free(struct summary *summary);

/* `why` may be NULL. */
void summary_add(struct summary *summary, enum fate fate, const char *path, const char *why);

void summary_write(const struct summary *summary, bool outward, struct buf *out);
