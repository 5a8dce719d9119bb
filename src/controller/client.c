/* The service's side of the controller's protocol. */
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/packet.h"
#include "base/util.h"
#include "controller/launch.h"
#include "controller/protocol.h"

#define PATIENCE_MS 90000
#define LIST_MAX_BYTES (16 * MIB)

struct controller {
    int socket;
    pid_t keeper;
};

int controller_attach(int socket, int keeper, struct controller **out, struct error *err)
{
    struct controller *controller = malloc(sizeof *controller);
    if (!controller) {
        close(socket);
        return error_no_memory(err);
    }
    *controller = (struct controller){socket, keeper};
    *out = controller;
    return 0;
}

int controller_fd(const struct controller *controller)
{
    return controller->socket;
}

int controller_connect(const struct settings *settings, struct controller **out, struct error *err)
{
    (void)settings, (void)out;
    return error_set(err, ERROR_INVALID, "SANDBOX_CONTROLLER_URL is not supported yet");
}

void controller_stop(struct controller *controller)
{
    if (!controller)
        return;
    close(controller->socket);
    TEMP_FAILURE_RETRY(waitpid(controller->keeper, NULL, 0));
    free(controller);
}

/* Returns the descriptor that came with the answer, or 0 if none is `wanted`. */
static int ask(struct controller *controller, enum request_type type, const char *name,
               const char *template, bool wanted, struct error *err)
{
    struct request request = {.type = type};
    if (strlen(name) >= sizeof request.name || strlen(template) >= sizeof request.template)
        return error_set(err, ERROR_INVALID, "the worker's name is too long");
    memcpy(request.name, name, strlen(name) + 1);
    memcpy(request.template, template, strlen(template) + 1);

    cleanup_close int ours = -1;
    cleanup_fds struct packet_fds passed = {0};
    if (packet_pair(&ours, &passed.fd[0], err) < 0)
        return -1;
    passed.count = 1;
    if (packet_send(controller->socket, &request, sizeof request, &passed, err) < 0)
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

int controller_create(struct controller *controller, const struct worker_order *order,
                      struct worker_address *address, struct error *err)
{
    *address = (struct worker_address){0};
    return ask(controller, REQUEST_CREATE, order->name, order->template, true, err);
}

bool controller_is_shared(const struct controller *controller)
{
    (void)controller;
    return false;
}

int controller_dial(struct controller *controller, const char *name,
                    const struct worker_address *address, uint64_t fence, struct error *err)
{
    (void)controller, (void)address, (void)fence;
    return error_set(err, ERROR_GONE, "worker %s has ended with its channel", name);
}

bool controller_resets_in_place(const struct controller *controller)
{
    (void)controller;
    return false;
}

int controller_reset(struct controller *controller, const struct worker_order *order,
                     const struct worker_address *address, struct error *err)
{
    (void)controller, (void)address;
    return error_set(err, ERROR_INTERNAL, "worker %s cannot be reset in place", order->name);
}

int controller_delete(struct controller *controller, const char *name, struct error *err)
{
    return ask(controller, REQUEST_DELETE, name, "", false, err);
}

int controller_list(struct controller *controller, struct buf *names, struct error *err)
{
    cleanup_close int file = ask(controller, REQUEST_LIST, "", "", true, err);
    return file < 0 ? -1 : io_read_all(file, LIST_MAX_BYTES, names, err);
}
