/* The HTTP client, on top of libcurl. One blocking request at a time. */
#pragma once

#include <signal.h>

#include "base/buf.h"

struct http_request {
    const char *method;
    const char *url;
    const char *abstract_socket; /* a Unix socket to use in place of the URL's host, or NULL */
    bool direct;                 /* never through a proxy */
    const char *const *headers;  /* "Name: value", ended by NULL */
    const struct buf *body;      /* or NULL */

    /* Gets the body as it arrives. Returning -1 ends the request with that error. */
    int (*on_data)(void *context, long status, const char *data, size_t length, struct error *err);
    void *context;

    /* If not NULL, holds the connection's socket while there is one, for a signal handler. */
    volatile sig_atomic_t *socket;
};

/* Returns the status. A connection that fails or breaks is ERROR_LOST. */
int http_perform(const struct http_request *request, struct error *err);
