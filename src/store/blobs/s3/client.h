/* Signed requests to an S3-compatible store, on kept connections and with retries. Any thread may
 * call. Every request must be safe to send twice. */
#pragma once

#include "base/settings.h"

struct s3_client;

/* Borrows the settings. */
int s3_client_open(const struct settings *settings, struct s3_client **out, struct error *err);
/* Accepts NULL. */
void s3_client_close(struct s3_client *client);

struct s3_call {
    const char *method;
    const char *url;        /* with its query sorted and encoded */
    const struct buf *body; /* or NULL */
    size_t limit;           /* on the reply; past it the call is ERROR_TOO_LARGE */
    struct buf *out;        /* the reply is appended to it; or NULL */
};

/* Only the store's own word that the key does not exist is ERROR_NOT_FOUND. Any other refusal is
 * ERROR_UNAVAILABLE, as an outage is, but only an outage has the errnum EAGAIN. */
int s3_call(struct s3_client *client, const struct s3_call *call, struct error *err);
