/* Requests to a shared controller. Each has a connection of its own. Any thread may call.
 *
 * An error that the controller reports keeps its kind and its text, but that a refusal of our token
 * or deployment is ERROR_UNAVAILABLE. So is a controller to which no connection could be made. If
 * the request may have arrived and no answer did, it is ERROR_LOST or ERROR_TIMEOUT. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/json.h"
#include "controller/api.h"

/* Until the controller begins to answer, or a door does. */
#define FRONT_PATIENCE_MS 10000

struct front_client {
    const struct settings *settings;
    atomic_bool resets_in_place; /* as it last said */
    pthread_mutex_t mutex;
    char stamp[API_STAMP_SIZE]; /* the last that it gave; see gate.h */
};

/* With a NULL `name` it is about all workers. `body` may be NULL. The caller owns *answer. */
int front_ask(struct front_client *remote, const char *method, const char *name, const json_t *body,
              json_t **answer, struct error *err);

/* `name` may be NULL. It has little patience, since calls wait for it. */
int front_ask_templates(struct front_client *remote, const char *name, json_t **answer,
                        struct error *err);

/* Returns a socket that the controller carries to the worker's door. */
int front_open_door(struct front_client *remote, const char *name, struct error *err);
