/* The local backend of `berth controller`: the privileged child, and the entrance of each guest's
 * door. A guest gets one end of a new socket pair for each visitor, and never a network socket. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "base/packet.h"
#include "base/socket.h"
#include "base/util.h"
#include "controller/api.h"
#include "controller/backend.h"
#include "controller/launch.h"
#include "controller/protocol.h"

struct entrance {
    struct entrance *next;
    char name[WORKER_NAME_SIZE];
    int socket;
};

struct local_backend {
    struct controller_backend base;
    struct controller *child;
    pthread_mutex_t mutex;
    struct entrance *entrances;
};

static struct entrance **find(struct local_backend *local, const char *name)
{
    struct entrance **link = &local->entrances;
    while (*link && strcmp((*link)->name, name) != 0)
        link = &(*link)->next;
    return link;
}

static void drop(struct entrance **link)
{
    struct entrance *entrance = *link;
    if (!entrance)
        return;
    *link = entrance->next;
    close(entrance->socket);
    free(entrance);
}

static int create(struct controller_backend *backend, const struct worker_order *order,
                  const char *verifier, struct worker_address *address, struct error *err)
{
    struct local_backend *local = (struct local_backend *)backend;
    struct door_verifier parsed;
    cleanup_free struct entrance *entrance = calloc(1, sizeof *entrance);
    if (!entrance)
        return error_no_memory(err);
    if (door_verifier_parse(verifier, &parsed, err) < 0 ||
        (entrance->socket = child_create(local->child, order, &parsed, err)) < 0)
        return -1;
    /* Or a guest that has stopped would hold up everybody's visits. */
    fcntl(entrance->socket, F_SETFL, O_NONBLOCK);
    snprintf(entrance->name, sizeof entrance->name, "%s", order->name);
    *address = (struct worker_address){API_ADDRESS_CARRIED};

    SCOPED_LOCK(&local->mutex);
    entrance->next = local->entrances;
    local->entrances = TAKE(entrance);
    return 0;
}

static int remove_worker(struct controller_backend *backend, const char *name, struct error *err)
{
    struct local_backend *local = (struct local_backend *)backend;
    pthread_mutex_lock(&local->mutex);
    drop(find(local, name));
    pthread_mutex_unlock(&local->mutex);
    return controller_delete(local->child, name, err);
}

static int list(struct controller_backend *backend, struct buf *names, struct error *err)
{
    return controller_list(((struct local_backend *)backend)->child, names, err);
}

static int dial(struct controller_backend *backend, const char *name, struct error *err)
{
    struct local_backend *local = (struct local_backend *)backend;
    cleanup_close int ours = -1;
    cleanup_fds struct packet_fds theirs = {1, {-1}};
    if (socket_pair(SOCK_STREAM, &ours, &theirs.fd[0], err) < 0)
        return -1;

    SCOPED_LOCK(&local->mutex);
    const struct entrance *entrance = *find(local, name);
    if (entrance && packet_send(entrance->socket, "", 1, &theirs, err) == 0)
        return take_fd(&ours);
    if (!entrance || err->kind == ERROR_LOST)
        return error_set(err, ERROR_GONE, "there is no living worker named %s", name);
    return -1;
}

static int describe_templates(struct controller_backend *backend, const char *name, json_t **out,
                              struct error *err)
{
    return controller_describe_templates(((struct local_backend *)backend)->child, name, out, err);
}

static void close_backend(struct controller_backend *backend)
{
    struct local_backend *local = (struct local_backend *)backend;
    while (local->entrances)
        drop(&local->entrances);
    controller_stop(local->child);
    free(local);
}

int local_backend_open(struct controller *child, struct controller_backend **out, struct error *err)
{
    static const struct controller_backend_ops ops = {.create = create,
                                                      .remove = remove_worker,
                                                      .list = list,
                                                      .dial = dial,
                                                      .describe_templates = describe_templates,
                                                      .close = close_backend};
    struct local_backend *local = malloc(sizeof *local);
    if (!local) {
        controller_stop(child);
        return error_no_memory(err);
    }
    *local = (struct local_backend){{&ops}, child, PTHREAD_MUTEX_INITIALIZER, NULL};
    *out = &local->base;
    return 0;
}
