/* The reply to /execute: a cell's events, as the lines of JSON that the SDKs read. */
#pragma once

#include "http/server.h"

/* Zero-initialise all but `call`. */
struct lines {
    struct http_call *call;
    bool begun;  /* the headers are out */
    bool failed; /* and then nothing more is written */
    struct error failure;

    /* Private. */
    int64_t written_ms;
    struct unfinished_line {
        struct buf text;
        int64_t since_ms;
    } unfinished[2]; /* of stdout and stderr */
};

void lines_free(struct lines *lines);

/* A caller's two callbacks (sandbox/execute.h), whose context is a struct lines. */
void lines_on_event(void *context, json_t *event);
int64_t lines_on_wait(void *context);

/* Writes the last lines, from sandbox_execute's reply. */
int lines_finish(struct lines *lines, const json_t *reply, struct error *err);
