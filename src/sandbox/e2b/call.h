/* One request to the provider, with its credentials, its bounds and its retries.
 *
 * A failure's kind is for our own caller. The provider's 401 is not theirs, so it is
 * ERROR_UNAVAILABLE, as is all else that goes wrong with the control plane but 429. From there,
 * ERROR_NOT_FOUND is only ever the provider's own word that a sandbox is gone. */
#pragma once

#include "sandbox/e2b/remote.h"

struct remote_call {
    struct remote *remote;
    struct remote_sandbox *sandbox; /* or NULL for the control plane, which alone gets the key */
    int port;                       /* of the sandbox */

    const char *method;
    const char *path; /* with its query */
    const char *content_type;
    const char *header; /* one more, or NULL */
    const struct buf *body;
    const struct http_upload *upload;

    /* Unless it is set, the request is made again only if it surely had no effect. */
    bool repeatable;
    bool no_retry;
    const struct caller *caller; /* whose leaving ends the retries, or NULL */
    int64_t patience_ms;         /* for each attempt; 0 is REMOTE_PATIENCE_MS */
    int64_t silence_ms;          /* the longest pause in it; 0 for no such limit */

    /* For a reply that says success. Without on_data, its body goes to `reply`. */
    int (*on_head)(void *context, const char *head, struct error *err);
    /* Either of these ends the call early, as a success, by returning 1. */
    int (*on_data)(void *context, const char *data, size_t length, struct error *err);
    int (*on_wait)(void *context, struct error *err); /* many times a second, retries included */
    void *context;
    struct buf *reply;  /* or NULL */
    size_t reply_limit; /* 0 is 1 MiB */

    int status; /* set by the call: that of the last reply, or 0 */
};

int remote_call(struct remote_call *call, struct error *err);

/* Takes `request`, which is NULL unless the method is POST. Unless `reply` is NULL, the caller owns
 * the object there. */
int remote_call_json(struct remote_call *call, json_t *request, json_t **reply, struct error *err);

/* A unary Connect call, such as "/filesystem.Filesystem/Stat". Takes `request`. One with a `reply`
 * must only read, since it may be repeated. */
int remote_rpc(struct remote_sandbox *sandbox, const char *path, json_t *request, json_t **reply,
               struct error *err);

bool remote_caller_left(const struct caller *caller);

/* Starts an ERROR_LOST for a reply that breaks the protocol. Returns -1. */
#define remote_malformed(err, what) error_set(err, ERROR_LOST, "the e2b provider sent %s", what)
