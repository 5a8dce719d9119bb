/* Sending each call to its subject's home. */
#include <string.h>

#include "base/util.h"
#include "http/forward.h"
#include "replica/state.h"

#define DISPATCH_TRIES 4

/* While the records are away nobody can tell, and the call goes on. */
static int check_peer(void *context, const char *id, struct error *err)
{
    struct replicas *replicas = context;
    pthread_mutex_lock(&replicas->mutex);
    bool ending = replicas->ending_forwards;
    bool unreachable = replicas->unreachable;
    pthread_mutex_unlock(&replicas->mutex);
    struct peer peer;
    if (ending)
        return error_set(err, ERROR_UNAVAILABLE, "the one that passed it on is shutting down");
    if (!unreachable && presence_find(replicas, id, &peer, err) == 0)
        return error_set(err, ERROR_UNAVAILABLE,
                         "it has been silent for SANDBOX_REPLICA_TTL_SECONDS");
    return 0;
}

static int forward(struct replicas *replicas, struct http_call *call, const struct peer *peer,
                   struct error *err)
{
    const struct http_peer to = {.address = address_of(peer->url),
                                 .fingerprint = peer->fingerprint,
                                 .own_key = replicas->local_key.data,
                                 .shared_key = replicas->admin_key.data,
                                 .check = check_peer,
                                 .context = replicas,
                                 .name = peer->id};
    return http_forward_to(call, &to, err);
}

static int dispatch(void *context, struct http_call *call, const char *subject, void **hold,
                    struct error *err)
{
    struct replicas *replicas = context;
    char dead[RECORD_ID_SIZE] = "";
    for (int tries = 0; tries < DISPATCH_TRIES; tries++) {
        struct home *home = NULL;
        struct peer peer;
        int here = home_locate(replicas, subject, dead, &home, &peer, err);
        *hold = home;
        if (here || forward(replicas, call, &peer, err) == 0)
            return here;
        /* A replica listens for as long as it has homes, so one that refuses has ended. */
        if (err->kind != ERROR_GONE)
            break;
        memcpy(dead, peer.id, sizeof dead);
    }
    err->kind = ERROR_UNAVAILABLE;
    return error_wrap(
        err, "nothing was done, since the replica that serves this call cannot be reached");
}

static void release(void *hold)
{
    home_leave(&(struct home *){hold});
}

const struct http_dispatcher *replicas_dispatcher(struct replicas *replicas)
{
    if (!replicas)
        return NULL;
    replicas->dispatcher = (struct http_dispatcher){dispatch, release, replicas};
    return &replicas->dispatcher;
}

void replicas_end_forwards(struct replicas *replicas)
{
    if (!replicas)
        return;
    SCOPED_LOCK(&replicas->mutex);
    replicas->ending_forwards = true;
}
