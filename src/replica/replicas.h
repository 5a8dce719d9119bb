/* This process as one of several that share their records. docs/replicas.md is the manual.
 *
 * With records that are not shared there is no `struct replicas`, and every function here and in
 * home.h takes NULL for it. Any thread may call, but for opening, starting and stopping. */
#pragma once

#include <openssl/types.h>

#include "base/settings.h"
#include "store/records.h"

struct replicas;
struct http_dispatcher;

struct replica_config {
    const struct settings *settings;
    struct records *records;
    const char *url;      /* that it listens on; NULL if only this machine's commands reach it */
    SSL_CTX *certificate; /* or NULL */
    const char *admin_key, *local_key;
};

/* Makes it present, unless it would not be safe beside a replica that is alive. Borrows the
 * records. */
int replicas_open(const struct replica_config *config, struct replicas **out, struct error *err);

/* Starts to release idle homes and adopt those of the dead. All tenants must have been added. */
int replicas_start(struct replicas *replicas, struct error *err);

/* Serves each call at its subject's home. It is borrowed. */
const struct http_dispatcher *replicas_dispatcher(struct replicas *replicas);

/* Fails while it drains, or cannot reach the records. It waits for nothing. */
int replicas_check_ready(struct replicas *replicas, struct error *err);

/* Whether another replica is alive, and means to stay. */
bool replicas_have_successor(struct replicas *replicas);

/* Returns 1 to one replica in each period. */
int replicas_claim_duty(struct replicas *replicas, const char *name, int64_t period_ms,
                        struct error *err);

/* The steps of stopping, in their order. */

/* From now on it adopts nothing, and passes on the calls that it is not yet the home of. */
void replicas_drain(struct replicas *replicas);
/* Ends the calls that it has passed on. */
void replicas_end_forwards(struct replicas *replicas);
/* Releases the homes that no tenant needs, and calls no tenant again. */
void replicas_stop(struct replicas *replicas);
/* Ends its presence. Any home that it still has is for the others to adopt. */
void replicas_close(struct replicas *replicas);
