/* What a remote run says, kept within the same limits as a guest's, and the reply made of it. */
#pragma once

#include "sandbox/e2b/remote.h"
#include "sandbox/text_stream.h"

/* The first three quarters of the limit pass at once. Of the rest, the last quarter is kept. */
struct output_stream {
    struct text_stream decoder;
    struct buf text;
    size_t head_room;
    struct buf tail;
    uint64_t beyond; /* bytes that came after the head */
};

enum output_stop {
    OUTPUT_NOT_STOPPED,
    OUTPUT_TIMEOUT,
    OUTPUT_INTERRUPT,
};

struct output {
    const struct caller *caller;
    int64_t timeout_ms;
    int64_t deadline_ms;
    enum output_stop stopped;

    struct output_stream streams[2]; /* stdout and stderr */
    size_t limit;
    size_t result_room;
    size_t result_count;
    size_t results_dropped;
    bool truncated;
    json_t *results;
    json_t *notices;

    /* How it ended, unless it was stopped. */
    json_t *error; /* or NULL */
    bool killed;
    bool has_exit_code;
    int exit_code;
};

/* `limits` has timeout_ms, output_bytes and result_bytes. The time runs from now. */
struct output output_start(const json_t *limits, const struct caller *caller);
void output_free(struct output *output);
#define cleanup_output __attribute__((cleanup(output_free)))

/* Whether the time is up or the caller has left. The first cause sticks. */
bool output_must_stop(struct output *output);

void output_text(struct output *output, bool is_stderr, const char *data, size_t length);
/* `line` is E2B's, and was `size` bytes long. NULL stands for one that was too long to read. */
void output_result(struct output *output, const json_t *line, size_t size);
void output_error(struct output *output, const char *name, const char *value,
                  const char *traceback);

/* The caller owns *reply. */
int output_finish(struct output *output, json_t **reply, struct error *err);

/* The two that run code. Each succeeds if the code was run, however it ended. */
int remote_execute(struct remote_sandbox *sandbox, const json_t *message, struct output *output,
                   struct error *err);
/* `command` is a program and its arguments. `environment` may be NULL. */
int remote_spawn(struct remote_sandbox *sandbox, json_t *command, json_t *environment,
                 struct output *output, struct error *err);
