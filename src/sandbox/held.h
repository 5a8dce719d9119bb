/* A sandbox that holds its worker for a time to live, and whose holder speaks to the guest itself.
 * backend_close and backend_kill end one. */
#pragma once

#include "sandbox/native.h"

/* As backend_open. Without `memory` it starts from the snapshot's files alone. */
int held_open(struct sandboxes *all, const char *id, bool memory, const struct caller *caller,
              struct sandbox **out, struct error *err);

/* Borrowed while it is open. */
struct wire_channel *held_channel(const struct sandbox *sandbox);

/* Commits, with the variables or without, and goes on running. It does so after a failure too,
 * unless the worker is lost. */
int held_save(struct sandbox *sandbox, bool memory, struct error *err);

/* Commits and takes the handle, whose streams must be closed. With `memory` the worker is parked;
 * without, the snapshot has no variables. After a failure it goes on as after held_save. */
int held_pause(struct sandbox **sandbox, bool memory, struct error *err);
