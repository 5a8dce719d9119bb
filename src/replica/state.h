/* What the files of this folder share. One mutex guards it, and is never held across a call to the
 * records or to a tenant. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "base/periodic.h"
#include "http/certificate.h"
#include "http/server.h"
#include "replica/home.h"
#include "store/replicas.h"

#define BEATS_PER_LIFETIME 5
#define TENANTS_MAX 2

/* Another replica, as last seen. */
struct peer {
    char id[RECORD_ID_SIZE];
    char url[REPLICA_URL_SIZE];
    char fingerprint[FINGERPRINT_SIZE];
    bool draining;
    int64_t expires_ms; /* on our clock */
};

struct home {
    struct replicas *replicas;
    char *subject;
    size_t holders;
    int64_t used_ms;
    bool made_here; /* so no other replica could take it in our place */
    bool changing;  /* whoever has set it alone writes `claimed` and `settled` */
    bool claimed;   /* the records gave it to us */
    bool settled;   /* and there is nothing left to adopt */
    bool doubted;   /* they may have given it to another since */
    bool lost;      /* they have, or may have for all we know after handing it on */
    json_t *note;
    LIST_ENTRY(home) entry;
};

struct replicas {
    struct records *records;
    char id[RECORD_ID_SIZE];
    struct buf url, admin_key, local_key;
    json_t *traits;
    int64_t lifetime_ms;
    struct tenant tenants[TENANTS_MAX];
    size_t tenant_count;
    struct http_dispatcher dispatcher;
    struct periodic heart, keeper;

    pthread_mutex_t mutex;
    bool draining, ending_forwards;
    int64_t beat_ms;         /* when the last heartbeat that arrived was sent */
    int64_t steady_since_ms; /* since when none has been missed */
    bool unreachable;        /* the last one failed */
    struct buf peers;
    pthread_cond_t homes_changed;
    LIST_HEAD(, home) homes;
};

/* traits.c: what replicas must agree on. */
int traits_make(const struct replica_config *config, struct buf *url, json_t **out,
                struct error *err);
/* Fails with the reason why the two must not run side by side. */
int traits_check(const json_t *ours, const char *our_url, const json_t *theirs,
                 const char *their_url, struct error *err);
/* Whether that replica has certainly ended, though its presence has not. */
bool traits_show_ended(const json_t *ours, const json_t *theirs, const char *their_url);
/* HOST:PORT */
const char *address_of(const char *url);

/* presence.c */

/* With the mutex held. Whether no other replica can have taken this one for dead. */
bool presence_is_fresh(const struct replicas *replicas);
/* Returns 1 if it is to be taken for alive. */
int presence_find(struct replicas *replicas, const char *id, struct peer *out, struct error *err);
/* Any that is alive and not draining, other than `except`. */
bool presence_find_successor(struct replicas *replicas, const char *except, struct peer *out);
void presence_forget_the_dead(struct replicas *replicas);

/* homes.c */

/* As home_enter, and tells where it is. The replica `dead`, or "", is known to be gone. */
int home_locate(struct replicas *replicas, const char *subject, const char *dead, struct home **out,
                struct peer *elsewhere, struct error *err);
/* Releases it if nobody has used it since `used_ms` and its tenant has no need of it. */
void home_release_if_idle(struct replicas *replicas, const char *subject, int64_t used_ms);
/* With the mutex held. */
void home_free(struct home *home);
