/* One upstream server: keeping it connected, and its catalog fresh. That is done on a thread of its
 * own, and only when somebody asks, so callers can wait for several at once, or give up. Any thread
 * may call. */
#pragma once

#include "tools/upstream/peer.h"

/* Zero it, set the peer's first fields and `timeout_ms`, and call server_init. */
struct server {
    struct peer peer;
    int64_t timeout_ms; /* of a request */

    /* Private. */
    pthread_mutex_t lock;
    pthread_cond_t refreshed;
    pthread_t thread;
    bool has_thread, refreshing;
    bool missed;      /* a list has gone without it during this refresh */
    int64_t began_ms; /* the refresh */
    int64_t due_ms;   /* the next one */
    json_t *catalog;  /* the last that was read, or NULL */
    int failures;     /* in a row */
    struct error failure;
    struct buf omissions; /* as last logged; the thread's */
};

int server_init(struct server *server, struct error *err);
/* Make the peer's stop_fd readable first. */
void server_free(struct server *server);

/* Begins a refresh if one is due. */
void server_wake(struct server *server);
/* Makes one due, unless the server is being left alone after a failure. */
void server_doubt(struct server *server);

enum server_need {
    NEED_LIST, /* waits only briefly, counted from the start of the refresh */
    NEED_CALL, /* waits until the deadline for a server that is starting */
};

/* Waits for a refresh in progress. Fails as peer.h says if the server is not usable. Whatever the
 * result, the caller owns *catalog, which is the last one known or NULL, and must not change it. */
int server_await(struct server *server, enum server_need need, const struct tool_scope *scope,
                 int64_t deadline_ms, json_t **catalog, struct error *err);

/* Whether the last refresh met a 401. */
bool server_is_unauthorized(struct server *server);
