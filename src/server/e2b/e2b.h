/* The E2B protocol: a control plane, and for each sandbox its daemon, its interpreter and its
 * ports, all on the service's one port. docs/e2b.md is its manual. */
#pragma once

#include "rental/stay.h"
#include "server/api/api.h"
#include "server/e2b/routing.h"

/* The context of every face. Read-only while the server runs. */
struct e2b {
    const struct api *api;
    const struct settings *settings;
    struct rentals *rentals;
};

/* In the order in which they are asked. */
extern const struct http_face e2b_files_face;       /* /files, also by a signed URL */
extern const struct http_face e2b_process_face;     /* /process.Process/ */
extern const struct http_face e2b_filesystem_face;  /* /filesystem.Filesystem/ */
extern const struct http_face e2b_daemon_face;      /* the rest of the daemon's port */
extern const struct http_face e2b_interpreter_face; /* the interpreter's port */
extern const struct http_face e2b_ports_face;       /* any other request that names a sandbox */
extern const struct http_face e2b_control_face;

struct e2b_target e2b_target_of(const struct http_call *call);

/* For `claims`: whether the request is for that port, with a path that begins so. */
bool e2b_is_for(const struct http_call *call, int port, const char *prefix);

/* The terms of the sandbox that the request names, or ERROR_GONE. They are every sandbox face's
 * identity. */
int e2b_find_terms(const struct e2b *e2b, const struct http_call *call, json_t **terms,
                   struct error *err);

/* Whether `header` holds the token that `terms` has as `name`. Compared in constant time. */
bool e2b_has_token(const struct http_call *call, const char *header, const json_t *terms,
                   const char *name);

/* The daemon's `authorize`, by X-Access-Token. */
int e2b_authorize_daemon(void *context, const struct http_call *call, enum http_access access,
                         json_t **identity, struct error *err);

/* The `subject` of every face whose identity is a sandbox's terms. */
void e2b_subject(void *context, const struct http_call *call, struct buf *subject);

/* A `refuse` that answers {code: STATUS, message}. ERROR_GONE becomes the 502 by which the SDKs
 * know a sandbox that is not running. */
void e2b_refuse(struct http_call *call, unsigned status, const struct error *failure);

/* stay_begin for the call's identity. */
int e2b_stay(const struct e2b *e2b, struct http_call *call, struct stay *stay, struct error *err);

/* Whether `name`, which may be NULL or empty, is root rather than the usual user. Any other is
 * ERROR_UNAUTHORIZED. */
int e2b_read_user(const char *name, bool *root, struct error *err);

/* The variables that all of a sandbox's code gets, for the caller to own. */
json_t *e2b_environment(const json_t *terms);

/* A string in the form of RFC 3339. */
json_t *e2b_time(int64_t wall_ms);
