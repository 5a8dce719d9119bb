/* A command's way to a service: SANDBOX_URL, else the local one, else perhaps an embedded one. */
#pragma once

#include "base/json.h"
#include "cli/embedded.h"
#include "http/client.h"

/* Zero-initialise it, and close it whatever happens. */
struct connection {
    struct service_address address;
    bool local;
    struct embedded embedded;
    struct http_client *client;
    struct buf turn;               /* see remote_begin_turn; percent-encoded */
    const char *member;            /* may be set by the command */
    const char *template;          /* the same */
    volatile sig_atomic_t *socket; /* likewise; see struct http_request */
    bool interruptible;            /* likewise: a signal that cli/interrupt.h catches ends a call */
};

/* What a command needs, which decides what happens if no service is running. */
enum connection_need {
    NEED_RUNNING_SERVICE, /* it fails */
    NEED_ONE_CALL,        /* it starts a private service, which keeps nothing */
    NEED_STATE,           /* it starts a shared service on the state folder */
    NEED_STATE_AND_CODE,  /* the same, and shows that service's warnings about isolation */
    NEED_LASTING_SERVICE, /* the same, for many calls: Python is preloaded in the background */
};

int connection_open(struct connection *connection, const struct settings *settings,
                    enum connection_need need, struct error *err);
void connection_close(struct connection *connection);
#define cleanup_connection __attribute__((cleanup(connection_close)))

/* False once the local service that was found or started has ended. Its address may be a
 * stranger's by then. */
bool connection_is_current(const struct connection *connection, const struct settings *settings);

/* The same way to the service, for another thread. It ends with connection_hang_up, not with
 * connection_close, and before the original does. */
struct connection connection_borrow(const struct connection *connection);
#define cleanup_borrowed __attribute__((cleanup(connection_hang_up)))

/* Makes any request, and returns its status. The URL is only a path, to which this adds the
 * service's address; and to the headers it adds the key, the member and the template. */
int connection_perform(struct connection *connection, struct http_request request,
                       struct error *err);

/* `body` may be NULL. An error of the API becomes ours, and a 404 is ERROR_NOT_FOUND. The caller
 * owns *reply; `reply` may be NULL. */
int connection_call(struct connection *connection, const char *method, const char *path,
                    const json_t *body, json_t **reply, struct error *err);

/* The same on a connection of its own, for a command that makes only this call. */
int connection_call_once(const struct settings *settings, enum connection_need need,
                         const char *method, const char *path, const json_t *body, json_t **reply,
                         struct error *err);

/* connection_call for a POST that answers with events. `on_event` gets all but "done", which is
 * *reply. A stream that ends without one is an error. */
typedef int event_handler(void *context, const json_t *event, struct error *err);
int connection_stream(struct connection *connection, const char *path, const json_t *body,
                      event_handler *on_event, void *context, json_t **reply, struct error *err);

/* The same for a PUT of raw bytes. */
int connection_upload(struct connection *connection, const char *path,
                      const struct http_upload *upload, json_t **reply, struct error *err);

struct download {
    int (*begin)(void *context, int64_t size, mode_t mode, struct error *err);
    int (*write)(void *context, const char *data, size_t length, struct error *err);
    void *context;
};

/* The same for a GET that may answer with a file. That goes to `download`, and *reply is NULL. */
int connection_download(struct connection *connection, const char *path,
                        const struct download *download, json_t **reply, struct error *err);

/* Makes connection->client a tunnel; see http_tunnel_open. */
int connection_upgrade(struct connection *connection, const char *path, const char *protocol,
                       struct buf *early, struct error *err);

/* The service's URL, or what it is, for a message. */
const char *connection_name(const struct connection *connection);

/* Closes the socket. The next call opens another. */
void connection_hang_up(struct connection *connection);

/* Logs a reply's notices, lost names and commit error. Returns false if its commit failed. */
bool connection_report(const struct connection *connection, const json_t *reply);
