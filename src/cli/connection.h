/* A command's way to a service: SANDBOX_URL, else the local one, else perhaps an embedded one. */
#pragma once

#include <signal.h>

#include "base/json.h"
#include "cli/embedded.h"

/* Zero-initialise it, and close it whatever happens. */
struct connection {
    struct buf url;
    struct buf key;
    bool local;
    struct embedded embedded;
    const char *member;            /* may be set by the command */
    volatile sig_atomic_t *socket; /* likewise; see struct http_request */
};

int connection_open(struct connection *connection, const struct settings *settings, bool may_embed,
                    struct error *err);
void connection_close(struct connection *connection);
#define cleanup_connection __attribute__((cleanup(connection_close)))

/* `body` may be NULL. An error of the API becomes ours. The caller owns *reply. */
int connection_call(struct connection *connection, const char *method, const char *path,
                    const json_t *body, json_t **reply, struct error *err);

/* The same for a POST that answers with events. `on_event` gets all but "done", which is *reply. A
 * stream that ends without one is an error. */
typedef int event_handler(void *context, const json_t *event, struct error *err);
int connection_stream(struct connection *connection, const char *path, const json_t *body,
                      event_handler *on_event, void *context, json_t **reply, struct error *err);
