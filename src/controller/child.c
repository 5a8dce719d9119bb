/* The controller as our child: the unprivileged side of its protocol. */
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/packet.h"
#include "base/util.h"
#include "controller/catalog.h"
#include "controller/client_ops.h"
#include "controller/protocol.h"

#define PATIENCE_MS 90000
#define LIST_MAX_BYTES (16 * MIB)

struct child {
    struct controller base; /* its fd is the socket */
    pid_t keeper;
    int templates; /* or -1 */
};

/* Returns the descriptor that came with the answer, or 0 for a delete. */
static int ask(struct controller *controller, struct request request, const char *name,
               const char *template, struct error *err)
{
    bool wanted = request.type != REQUEST_DELETE;
    if (strlen(name) >= sizeof request.name || strlen(template) >= sizeof request.template)
        return error_set(err, ERROR_INVALID, "the worker's name is too long");
    memcpy(request.name, name, strlen(name) + 1);
    memcpy(request.template, template, strlen(template) + 1);

    cleanup_close int ours = -1;
    cleanup_fds struct packet_fds passed = {0};
    if (packet_pair(&ours, &passed.fd[0], err) < 0)
        return -1;
    passed.count = 1;
    if (packet_send(controller->fd, &request, sizeof request, &passed, err) < 0)
        return error_wrap(err, "reach the controller");
    packet_fds_close(&passed);

    if (packet_receive_outcome(ours, &passed, clock_now_ms() + PATIENCE_MS, err) < 0) {
        /* The worker was made, but we had no room for its descriptor. */
        if (err->errnum == EMFILE)
            err->kind = ERROR_LOST;
        return -1;
    }
    if (passed.count != wanted)
        return error_set(err, ERROR_LOST, "the controller's answer is malformed");
    return wanted ? take_fd(&passed.fd[0]) : 0;
}

int child_create(struct controller *controller, const struct worker_order *order,
                 const struct door_verifier *verifier, struct error *err)
{
    struct request request = {
        .type = REQUEST_CREATE, .revision = order->revision, .verifier = *verifier};
    return ask(controller, request, order->name, order->template, err);
}

static int create(struct controller *controller, const struct worker_order *order,
                  struct worker_address *address, struct error *err)
{
    (void)address;
    return child_create(controller, order, &(struct door_verifier){""}, err);
}

static int remove_worker(struct controller *controller, const char *name, struct error *err)
{
    return ask(controller, (struct request){.type = REQUEST_DELETE}, name, "", err);
}

static int list(struct controller *controller, struct buf *names, struct error *err)
{
    cleanup_close int file = ask(controller, (struct request){.type = REQUEST_LIST}, "", "", err);
    return file < 0 ? -1 : io_read_all(file, LIST_MAX_BYTES, names, err);
}

static int describe_templates(struct controller *controller, const char *name, json_t **out,
                              struct error *err)
{
    return catalog_describe(((struct child *)controller)->templates, name, out, err);
}

static void stop(struct controller *controller)
{
    close(controller->fd);
    TEMP_FAILURE_RETRY(waitpid(((struct child *)controller)->keeper, NULL, 0));
    close_fd(&((struct child *)controller)->templates);
    free(controller);
}

int controller_attach(int socket, int keeper, int templates, struct controller **out,
                      struct error *err)
{
    static const struct controller_ops ops = {.create = create,
                                              .remove = remove_worker,
                                              .list = list,
                                              .describe_templates = describe_templates,
                                              .stop = stop};
    struct child *child = malloc(sizeof *child);
    if (!child) {
        close(socket);
        close_fd(&templates);
        return error_no_memory(err);
    }
    *child = (struct child){{&ops, socket}, keeper, templates};
    *out = &child->base;
    return 0;
}
