/* The service as a whole: the controller, the pool and the HTTP server, started and stopped in
 * order. `berth serve` runs one, and so does a command that finds none. */
#pragma once

#include <openssl/types.h>
#include <sys/types.h>

#include "base/settings.h"

struct service;

/* Step one, with no threads running and no secret or socket open yet: starts the controller if
 * sandboxes are to run here, and logs each way in which isolation is weaker than it could be.
 * Only one that `keeps_state` makes the state folder for its templates. */
int service_prepare(const struct settings *settings, bool keeps_state, struct service **out,
                    struct error *err);

/* The uid that the service will run as. */
uid_t service_user_id(const struct settings *settings);

struct service_access {
    int listener;    /* taken, also on failure */
    int data_dir;    /* borrowed; -1 to keep nothing */
    const char *url; /* that it listens on, or NULL if that is a private socket */
    const char *admin_key;
    const char *local_key;
    bool pool_from_settings; /* pays no heed to saved edits of the policy */
    SSL_CTX *certificate;    /* borrowed, or NULL */
    int tls_listener;        /* with a certificate; taken like the other */
};

/* Step two: drops root, fills the pool and starts to answer. */
int service_start(struct service *service, const struct service_access *access, struct error *err);

/* Returns 0 when `stop_fd` becomes readable, and fails if the controller dies first. Until then
 * it gives freed memory back to the system. */
int service_wait(struct service *service, int stop_fd, struct error *err);

/* Gives running calls `grace_ms` to end, and returns when every worker is gone. Accepts NULL. */
void service_stop(struct service *service, int64_t grace_ms);
