/* The HTTP client, on top of libcurl. One blocking request at a time. */
#pragma once

#include <signal.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/buf.h"

/* Keeps a connection open from one request to the next. */
struct http_client;

int http_client_open(struct http_client **out, struct error *err);
/* Accepts NULL. */
void http_client_close(struct http_client *client);

/* Call it before anything else uses OpenSSL, which would otherwise free its state at exit under a
 * thread that is still closing a connection. */
void http_client_prepare(void);

/* A body that is sent as it is read. */
struct http_upload {
    int64_t length; /* -1 if it is not known */
    /* Returns how many bytes it gave, and 0 at the end. */
    ssize_t (*read)(void *context, char *data, size_t size, struct error *err);
    void *context;
};

/* For AWS's signature, version 4. The URL's query must be sorted and encoded already. */
struct http_signing {
    const char *scope; /* "aws:amz:REGION:SERVICE" */
    const char *key_id;
    const char *secret;
};

struct http_request {
    const char *method;
    const char *url;
    const char *abstract_socket; /* a Unix socket to use in place of the URL's host, or NULL */
    bool direct;                 /* never through a proxy */
    bool once;                   /* on a connection of its own; libcurl sends a request again if
                                    one that it had kept turns out to be closed */
    const char *const *headers;  /* "Name: value", ended by NULL */
    const struct buf *body;      /* or NULL */
    const struct http_upload *upload; /* in place of `body`, or NULL */
    int cancel_fd;                    /* once readable, the request is ERROR_CANCELLED; or -1 */
    const char *ca_file;              /* the only authorities to trust, or NULL */
    int64_t timeout_ms; /* for all of it, or 0. Past this or the next it is ERROR_TIMEOUT */
    int stall_seconds;  /* for a time in which next to nothing moves, or 0 */
    const struct http_signing *signing; /* or NULL */

    /* These get the reply's head, and then its body as it arrives. Returning -1 ends the request
     * with that error. */
    int (*on_head)(void *context, int status, const char *head, struct error *err);
    int (*on_data)(void *context, const char *data, size_t length, struct error *err);
    /* If not NULL, called at least every 50 ms, and may likewise end the request. */
    int (*on_wait)(void *context, struct error *err);
    void *context;

    /* If not NULL, holds a new connection's socket during the request, for a signal handler. */
    volatile sig_atomic_t *socket;
};

/* Returns the status. A connection that fails or breaks is ERROR_LOST; if none could be made, its
 * errnum is ENOTCONN. */
int http_perform(struct http_client *client, const struct http_request *request, struct error *err);

/* Appends the value of a field of a reply's head, if it has one. */
void http_head_text(const char *head, const char *name, struct buf *out);

/* The number in a field of a reply's head, or -1. */
int64_t http_head_number(const char *head, const char *name, int base);

/* Asks to switch to `protocol`, and returns the status. After 101, `early` holds what came behind
 * the head, and until its next request the client is a tunnel, for the functions below. */
int http_tunnel_open(struct http_client *client, const struct http_request *request,
                     const char *protocol, struct buf *early, struct error *err);

/* For poll. TLS may hold bytes back, so wait for input only after a receive has found none. */
int http_tunnel_fd(const struct http_client *client);

/* Neither waits. The first consumes what it sent. The second appends, and returns 1 if it did. */
int http_tunnel_send(struct http_client *client, struct buf *data, struct error *err);
int http_tunnel_receive(struct http_client *client, struct buf *data, struct error *err);
