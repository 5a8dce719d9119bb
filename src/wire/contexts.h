/* Contexts: kernels that the caller makes, names and ends. Each has its own variables, working
 * folder and count of cells, and a snapshot keeps them all.
 *
 *   list      > CONTEXT {op: "list"}
 *             < DONE {contexts: [{id, language, cwd}, ...]}, the oldest first
 *
 *   create    > CONTEXT {op: "create", language, cwd}
 *             < DONE {id, language, cwd}
 *
 *   restart   > CONTEXT {op: "restart" or "delete", id}; either kills a cell that is running
 *   delete    < DONE {}
 *
 *   run       > RUN {context, setup: {env}, ...}, where "" is the default context of `language`
 *             < EVENT {}, at once, unless there is no such context
 *             < EVENT {execution_count}, when the cells ahead of it have ended
 *             and the rest as for any RUN, but that it lists no files
 *
 * `setup.env` is what a new kernel starts with, while the RUN's own `env` lasts for one cell. In a
 * context, a RESULT may also have `javascript`, and `data`, `chart` and `extra` as JSON text.
 *
 * An unknown id is ERROR_NOT_FOUND. */
#pragma once

#include <stddef.h>

#define CONTEXTS_MAX 32
#define CONTEXT_ID_SIZE 33
#define CONTEXT_CWD_MAX_BYTES 4095

/* After INTERRUPT, a context's cell gets SIGINT this often and this far apart, and only then is
 * killed. Nobody is waiting for it, and a long call into a library should not cost the variables.
 */
#define CONTEXT_INTERRUPTS 5
#define CONTEXT_INTERRUPT_INTERVAL_MS 3000
