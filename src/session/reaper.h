/* The reaper: retires sessions that have been idle too long, and removes sandboxes and blobs that
 * no record owns. It is gated on its own settings only, so it works while running code is switched
 * off. */
#pragma once

#include "session/session.h"

#define REAP_MAX_PER_PASS 500
/* Among replicas, whoever sweeps must hold the home of this. */
#define REAPER_SUBJECT "reaper"

struct blobs;
struct reaper;

/* Borrows all. Sweeps on a schedule if that is enabled. */
int reaper_open(const struct settings *settings, struct records *records, struct blobs *blobs,
                struct sandboxes *sandboxes, struct sessions *sessions, struct reaper **out,
                struct error *err);
void reaper_close(struct reaper *reaper);

/* One sweep now. `report` gets sessions, orphans, stray_blobs and errors. If one is under way:
 * ERROR_CONFLICT.
 */
int reaper_sweep(struct reaper *reaper, bool dry_run, json_t *report, struct error *err);
