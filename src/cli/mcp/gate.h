/* A gate between the windows of one session. A copy holds a turn, in which the service refuses
 * every other call, and a model can do nothing about that. So tool calls share a lock on a file,
 * and a copy takes it alone.
 *
 * A copy also writes its turn's id there. If its process is killed, the next to pass ends that
 * turn, which would otherwise shut the session until SANDBOX_SESSION_TIMEOUT_SECONDS. */
#pragma once

#include "cli/mcp/job.h"

/* Returns a descriptor, to close when the call is over. Waits until the deadline at most. */
int gate_pass(int dir, const char *name, const struct job *job, bool alone, int64_t deadline_ms,
              struct error *err);

/* remote_begin_turn and remote_end_turn, for one that has passed alone. */
int gate_begin_turn(int gate, struct connection *connection, const char *session,
                    struct error *err);
int gate_end_turn(int gate, struct connection *connection, const char *session, json_t **reply,
                  struct error *err);
