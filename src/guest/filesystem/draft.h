/* A file's next contents, while they are incomplete. A draft counts toward the sandbox's disk, but
 * has no name and lies outside the sandbox's view: no process, watcher or snapshot sees it. */
#pragma once

#include "guest/guest.h"

/* Returns its descriptor. Closing that discards it. */
int draft_open(const struct guest *guest, struct error *err);

/* Moves the contents to `file`, and needs no more room on the disk to do so. */
int draft_pour(int draft, int file, struct error *err);
