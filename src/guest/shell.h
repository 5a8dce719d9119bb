/* Starting a bash command. */
#pragma once

#include "base/json.h"
#include "guest/process.h"

/* `request` is a RUN message. The user's text reaches bash as an argument or a file, and is never
 * spliced into other text. */
int shell_start(struct spawner *spawner, const json_t *request, struct process *process,
                struct error *err);

/* An interactive shell on a new terminal. `request` is a TERMINAL message. */
int shell_start_interactive(struct spawner *spawner, const json_t *request, struct process *process,
                            struct error *err);

/* Any program: `arguments` is an array of strings, and the object `variables` adds to the sandbox's
 * environment. */
int shell_spawn(struct spawner *spawner, struct process *process, const struct packet_fds *theirs,
                const json_t *arguments, json_t *variables, const struct spawn_options *options,
                struct error *err);
