/* The state folder:
 *
 *     key            the generated admin key, unless SANDBOX_API_KEY is set
 *     service.json   the address and a key for commands on this machine; locked while it is true
 *     data/          all that the service itself writes
 *
 * A service started as root gives only data/ to its unprivileged id, so it cannot mislead root's
 * commands, and the folder that the operator named keeps its owner. */
#pragma once

#include <sys/types.h>

#include "base/settings.h"

struct state_dir {
    struct buf path;
    int dir;
    int lock; /* service.json */
    int data;
};

#define STATE_DIR_NONE ((struct state_dir){.dir = -1, .lock = -1, .data = -1})

/* Makes what is missing and takes the lock. data/ will belong to `service_id`. */
int state_dir_open(struct state_dir *state, const struct settings *settings, uid_t service_id,
                   struct error *err);
void state_dir_close(struct state_dir *state);

/* Reads the admin key, or generates and saves one. */
int state_dir_key(const struct state_dir *state, struct buf *key, struct error *err);

int state_dir_announce(const struct state_dir *state, const char *url, const char *local_key,
                       struct error *err);

/* For commands. Returns 1 with the address and key of the living local service, or 0. */
int state_dir_find_service(const struct settings *settings, struct buf *url, struct buf *key,
                           struct error *err);
