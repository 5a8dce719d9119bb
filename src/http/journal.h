/* What the log says of calls, for the files of the server. All is on the connection's thread. */
#pragma once

#include "http/server.h"

#define REQUEST_ID_HEADER "X-Request-Id"

/* The lines that a caller could multiply at no cost. Each kind has an allowance of its own, so that
 * a flood of one hides none of another. */
enum journal_kind {
    JOURNAL_ANONYMOUS,
    JOURNAL_REFUSED,
    JOURNAL_ANONYMOUS_AUDIT,
    JOURNAL_KIND_COUNT,
};

/* Zero-initialise it, but for the mutex. */
struct journal {
    pthread_mutex_t mutex;
    int64_t period_end_ms;
    json_int_t lines[JOURNAL_KIND_COUNT]; /* in this period, written or not */
};

/* Gives the call its id, once its headers are there. */
void journal_begin(struct http_call *call);
/* Before the reply is sent: puts the id on it, and writes the audit line. */
void journal_reply(struct journal *journal, struct http_call *call);
/* When the handler has ended. `whole` tells whether all of the reply went out. */
void journal_end(struct journal *journal, struct http_call *call, bool whole);
/* Reports the lines that were left out and are not yet reported. */
void journal_close(struct journal *journal);
