/* A cell's calls to tools, on the stream of its RUN. They are allowed only if the RUN has
 * `tool_calls`, which is how many there may be; such a RUN has no context.
 *
 *     kernel                     guest                  service
 *     call {id, name?, arguments?}  ->   EVENT, the same JSON  ->
 *                                <-  the same bytes  <-  DATA, a piece of a line:
 *                                                            answer ID value JSON
 *                                                            answer ID error JSON-STRING
 *                                        DATA, empty  ->  once the kernel has been given that piece
 *
 * A call without a name asks for the list of tools. Answers come in any order, one whole line after
 * another, and a kernel never uses an id twice. The guest parses neither calls nor answers.
 *
 * The service sends a piece only when the last has been acknowledged, and so never waits for the
 * stream's window. If it did, a guest that was sending output would wait for it in turn.
 *
 * A cell may end in the middle of an answer. So a kernel forgets its calls before it says `done`,
 * and the guest begins each request with a newline. */
#pragma once

#include "wire/frame.h"

/* The kernels know this number too. */
#define TOOL_CALL_MAX_BYTES ((size_t)1 << 20)
#define TOOL_ANSWER_PIECE_BYTES ((size_t)STREAM_WINDOW / 4)
