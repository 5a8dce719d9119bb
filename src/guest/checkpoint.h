/* Having a kernel save its variables to files, and load them again.
 *
 *     guest -> kernel   {"op": "checkpoint" or "restore", "dir", "seconds", "setup"?}
 *     kernel -> guest   done {"error"?, "lost"?, "notices"?}
 *
 * The files are in the sandbox's own tree, so a snapshot holds them like any others. The caller
 * holds the kernel's mutex. */
#pragma once

#include "guest/guest.h"

/* If the kernel has run a cell since its last checkpoint. One that hangs is killed, with a notice
 * on `stream`, and the checkpoint before stays. Fails if the kernel lives but could not save. */
int checkpoint_save(struct guest *guest, struct kernel *kernel, int64_t seconds,
                    struct wire_stream *stream, struct error *err);

/* Makes sure that the kernel is running and has the last checkpoint's variables. Adds to `lost`
 * the names of those that it has not. `cell` is the RUN that is about to follow. */
int checkpoint_resume(struct guest *guest, struct kernel *kernel, const json_t *cell,
                      struct wire_stream *stream, json_t *lost, struct error *err);

/* Ends the kernel and its process group, and removes its checkpoint. */
int checkpoint_forget(struct guest *guest, struct kernel *kernel, struct error *err);

/* After a cell or a checkpoint has ended its kernel. */
void checkpoint_note_death(struct guest *guest, struct kernel *kernel, struct wire_stream *stream);
