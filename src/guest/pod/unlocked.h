/* A pod's guest has no capability to read what its user has made unreadable. It owns those files,
 * though, so it opens their modes for the time of a snapshot. The workload must be frozen. */
#pragma once

#include "guest/scan.h"

/* Zero-initialise it. */
struct unlocked {
    struct buf items;
};

int unlocked_open(struct unlocked *unlocked, struct error *err);

/* Gives the scan the modes that the files really have. */
void unlocked_correct(struct unlocked *unlocked, struct scan *scan);

/* Puts the modes back, and frees. */
void unlocked_lock_again(struct unlocked *unlocked);
