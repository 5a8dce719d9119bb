/* A call's use of a running rental. Any thread may call. */
#pragma once

#include "base/json.h"
#include "sandbox/backend.h"

struct rentals;
struct rental;

/* A rental's terms are a JSON object, which never changes and must not be changed:
 *
 *     id, template          strings
 *     access_token          for its processes, files and cells
 *     traffic_token         for its ports and contexts
 *     env, metadata         objects of strings
 *     public                whether its ports answer without the traffic token
 *     mask_host             the Host to show its servers, with ${PORT} in it; or absent
 *     auto_pause, pause_memory, auto_resume
 *     internet, network     what its creator said of egress
 *     seconds               its first time to live
 *     names_member          as in struct caller
 *     request               a digest of the request that made it
 *     files_only            whether its last pause was without memory */

/* What replica/home.h calls it. */
struct rental_subject {
    char text[sizeof "rental/" + BACKEND_ID_SIZE];
};
struct rental_subject rental_subject(const char *id);

/* The caller owns *terms. A rental that does not exist is ERROR_NOT_FOUND. It wakes nothing. */
int rental_terms(struct rentals *rentals, const char *id, json_t **terms, struct error *err);

/* ERROR_GONE unless it counts as running. It waits for nothing and wakes nothing. */
int rental_check_running(struct rentals *rentals, const char *id, struct error *err);

/* The terms of a rental that runs at any replica and that `match` accepts, for the caller to own;
 * or NULL. `match` may be called under a lock. */
json_t *rentals_find(struct rentals *rentals, bool (*match)(void *context, const json_t *terms),
                     void *context);

struct stay {
    struct wire_channel *channel;
    const json_t *terms;

    /* Private. */
    struct rental *rental;
    int client_fd;
    bool cut;
    struct stay *next;
};

/* Wakes a paused rental if its terms allow. One that is not running then is ERROR_GONE.
 *
 * A pause or a kill ends its stays: their streams fail, and if that is not enough `client_fd` is
 * shut down. So wait on nothing but those two. */
int stay_begin(struct rentals *rentals, const char *id, int client_fd, struct stay *stay,
               struct error *err);

/* A stay that waits for nothing and wakes nothing. Returns whether it began. */
bool stay_try(struct rentals *rentals, const char *id, int client_fd, struct stay *stay);

/* Its streams must be closed. Returns `result`; a failure becomes ERROR_GONE if the sandbox has
 * stopped running meanwhile. */
int stay_end(struct stay *stay, int result, struct error *err);
