/* What the routes for a sandbox's files share. */
#pragma once

#include "base/clock.h"
#include "server/e2b/e2b.h"
#include "wire/filesystem.h"

/* The guest may have to wait for a snapshot to end. */
#define FILES_PATIENCE_MS ((int64_t)300 * 1000)

/* For each of its messages. */
static inline int64_t files_deadline(void)
{
    return clock_now_ms() + FILES_PATIENCE_MS;
}

/* Makes the absolute path that `given` means to that user, a string for the caller to own. As in
 * E2B, ".." undoes the part before it, also if that is a link. Pure. */
int files_resolve(const char *given, bool root, json_t **path, struct error *err);

/* The `authorize` of /files: by the access token, or by a signature made with it. */
int files_authorize(void *context, const struct http_call *call, enum http_access access,
                    json_t **identity, struct error *err);

/* A request for /files. */
struct transfer {
    struct http_call *call;
    const struct settings *settings;
    struct wire_channel *channel;
    const char *path; /* as it was given, or "" */
    bool root;
};

int files_download(const struct transfer *transfer, struct error *err);
int files_upload(const struct transfer *transfer, struct error *err);

/* A signed URL is there to be used by a page of another origin, and no cookie counts here. */
#define FILES_ANY_ORIGIN "Access-Control-Allow-Origin", "*"
