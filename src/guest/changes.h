/* Which files in the home folder a run has created or changed. */
#pragma once

#include "base/json.h"

#define CHANGES_MAX_SCANNED 100000

struct changes {
    struct buf before; /* a sorted 64-bit fingerprint of each file */
};

void changes_start(struct changes *changes);
void changes_free(struct changes *changes);

/* A new sorted array of paths. *complete is false if a limit cut the list short. */
json_t *changes_list(const struct changes *changes, bool *complete);
