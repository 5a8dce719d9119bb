/* Getting the log's lines to standard error, whose reader may be slow or may have stopped. */
#pragma once

#include "base/buf.h"

/* Ends the line and writes it. A `precious` one has more room to wait in. */
void log_sink_put(struct buf *line, bool precious);

/* From now on, a line for which the reader has no room soon is dropped. Children inherit that. */
void log_sink_never_stall(void);

/* From now on, lines wait in a bounded queue for a thread of their own, unless standard error is a
 * file. Call it after the last fork, and after giving up privileges. */
void log_sink_start(void);
/* Gives that thread a moment to empty the queue. exit does this too. */
void log_sink_flush(void);
