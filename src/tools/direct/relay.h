/* Serving the tool calls that a cell's code makes (wire/tool_calls.h).
 *
 * Each runs on a thread of its own, so that the thread which runs the cell goes on passing output
 * and interrupts, and sees the cell end. All else here belongs to that one thread. */
#pragma once

#include "tools/tool.h"

#define RELAY_MAX_RUNNING 8
/* The calls that wait behind those, in all. */
#define RELAY_WAITING_MAX_BYTES ((size_t)16 << 20)

struct relay;

/* Whether the settings and the provider let cells call tools. */
bool relay_is_offered(const struct toolbox *box);

/* Lets the request's code call tools as the scope, which has begun and must outlive the relay. If
 * that is not offered, it does nothing. */
int relay_open(const struct tool_scope *scope, struct run_request *request, struct relay **out,
               struct error *err);

/* Cancels the calls that are left, and waits for their threads. The pointer may be NULL. */
void relay_close(struct relay **relay);
#define cleanup_relay __attribute__((cleanup(relay_close)))
