/* The e2b provider: sandboxes on another service that speaks E2B's protocol. What its files share.
 *
 *     address.c    the settings, and where requests go
 *     call.c       one request: credentials, bounds, retries, errors
 *     control.c    the control plane: create, connect, pause, kill, describe
 *     listing.c    and its list of paused sandboxes
 *     run.c        a run from end to end, by python.c (/execute) or process.c (process.Process)
 *     output.c     what a run says, within the limits, and its reply
 *     files.c      /files and filesystem.Filesystem
 *     gather.c     the files that a run asks to get
 *
 * The other service is trusted with the code and the files, and with nothing else: all that it says
 * is bounded in size and time, and checked before it goes into a URL, a header or a reply. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "http/client.h"
#include "sandbox/provider.h"

#define REMOTE_SECRET_SIZE 513
#define REMOTE_DOMAIN_SIZE 260
#define REMOTE_IDLE_CLIENTS 16

#define REMOTE_TAG_DEPLOYMENT "berth_deployment" /* in a sandbox's metadata */

#define REMOTE_PORT_ENVD 49983
#define REMOTE_PORT_INTERPRETER 49999

/* For one attempt at a request that neither runs code nor carries a file. */
#define REMOTE_PATIENCE_MS INT64_C(60000)

struct remote {
    struct sandboxes base;
    struct buf control_url; /* these two have no slash at the end */
    struct buf sandbox_url; /* empty if each port of each sandbox has a host name */
    struct buf domain;      /* of those names, unless a sandbox comes with its own */

    pthread_mutex_t mutex;
    LIST_HEAD(, remote_sandbox) open;
    struct http_client *idle[REMOTE_IDLE_CLIENTS]; /* each keeps its connections */
    size_t idle_count;
};

struct remote_sandbox {
    struct sandbox base;
    struct remote *remote;
    char id[BACKEND_ID_SIZE];
    char domain[REMOTE_DOMAIN_SIZE];
    char access_token[REMOTE_SECRET_SIZE]; /* each of these three may be "" */
    char traffic_token[REMOTE_SECRET_SIZE];
    atomic_bool lost;
    _Atomic int64_t expires_ms;       /* no later than the provider's own deadline */
    LIST_ENTRY(remote_sandbox) entry; /* under the mutex */
};

static inline struct remote *remote_of(struct sandboxes *all)
{
    return (struct remote *)all;
}

static inline struct remote_sandbox *remote_sandbox_of(struct sandbox *sandbox)
{
    return (struct remote_sandbox *)sandbox;
}

/* address.c */

/* Checks the settings, and fills in the URLs and the domain. */
int remote_configure(struct remote *remote, struct error *err);
/* Appends the URL of a port of the sandbox, with no path. */
void remote_sandbox_url(const struct remote_sandbox *sandbox, int port, struct buf *out);
/* Whether the text, which may be empty, can go in a header as it is. */
bool remote_is_secret(const char *text);

/* control.c */

/* A `throwaway` one is killed at its deadline, where another is paused. */
int remote_create(struct remote *remote, const struct caller *caller, bool throwaway,
                  int64_t life_ms, struct remote_sandbox **out, struct error *err);
int remote_kill(struct sandboxes *all, const char *id, struct error *err);
void remote_close(struct sandbox *sandbox);

/* Before an operation: sees to it that the sandbox is running, and will be for `ms` more. */
int remote_keep_running(struct remote_sandbox *sandbox, int64_t ms, struct error *err);
/* After one: passes `result` on, and if the sandbox has failed us finds out whether it is gone. */
int remote_checked(struct remote_sandbox *sandbox, int result, const struct error *err);
/* From the control plane's object for a sandbox. */
int remote_read_info(const json_t *object, struct sandbox_info *info, struct error *err);

/* listing.c */
int remote_list_paused(struct sandboxes *all, const char *deployment, struct buf *cursor,
                       struct buf *out, struct error *err);

/* run.c */

int remote_check_run(const struct run_request *request, struct error *err);
code_runner remote_run;
int remote_run_once(struct sandboxes *all, const struct run_request *request,
                    const struct caller *caller, json_t **reply, struct error *err);

/* gather.c: adds "downloads" and "download_errors" to the reply. */
int remote_gather(struct sandbox *handle, const struct run_request *request, json_t *reply,
                  struct error *err);

/* files.c */

int remote_read_file(struct sandbox *handle, const char *path, const struct file_sink *sink,
                     struct error *err);
int remote_write_file(struct sandbox *handle, const char *path, const struct file_source *source,
                      struct error *err);
int remote_remove_file(struct sandbox *handle, const char *path, struct error *err);

/* These two take an absolute path. The first writes in place, and sets no mode. */
int remote_upload(struct remote_sandbox *sandbox, const char *path,
                  const struct file_source *source, struct error *err);
int remote_remove(struct remote_sandbox *sandbox, const char *path, struct error *err);
