/* Seeing one cell or command through: its output, its deadline, its limits and its end. */
#pragma once

#include <stdatomic.h>

#include "guest/capture.h"
#include "guest/limits.h"
#include "guest/process.h"

enum stop_reason {
    STOP_NONE,
    STOP_TIMEOUT,
    STOP_INTERRUPT,
    STOP_EVICTION,
    STOP_MEMORY
};

struct supervision {
    /* Given. */
    struct wire_stream *stream; /* NULL if nobody is listening */
    struct process *process;
    struct buf to_kernel; /* the request line, and later answers; empty for a shell command */
    int64_t deadline_ms;
    size_t result_room;
    struct capture output[2];
    struct limit_watch limits;
    /* For a context's cell, or else NULL. It is killed once this is not 0, and it is given longer
     * to heed an interrupt. */
    const atomic_int *evictions;
    int64_t tool_calls_max; /* see wire/tool_calls.h */
    bool is_shell_kernel;

    /* Found. With no `answer` and not `exited`, the process has outlived even SIGKILL. */
    enum stop_reason stopped;
    json_t *answer; /* the kernel's "done" */
    bool exited;
    bool killed;
    size_t results_dropped;

    /* Private. */
    int reminders; /* intervals that are left before it is killed */
    bool commands_killed;
    size_t results_sent;
    size_t request_sent;
    int64_t tool_calls;
    bool holds_piece; /* of an answer, which is yet to be acknowledged */
    struct buf line;
    bool line_too_long;
    bool control_closed;
};

/* Fails only when the channel does, or memory. */
int supervise(struct supervision *run, struct error *err);
void supervision_free(struct supervision *run);
