/* Starting a bash command. */
#pragma once

#include "base/json.h"
#include "guest/process.h"

/* `request` is a RUN message. The user's text reaches bash as an argument or a file, and is never
 * spliced into other text. */
int shell_start(struct spawner *spawner, const json_t *request, struct process *process,
                struct error *err);

/* An interactive shell on the slave side of a terminal of the type `term`. */
int shell_start_interactive(struct spawner *spawner, int terminal, const char *term,
                            struct process *process, struct error *err);
