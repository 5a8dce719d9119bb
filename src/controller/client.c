/* Handing each call to the controller's implementation. */
#include "controller/client_ops.h"

#include <string.h>

#include "base/clock.h"
#include "controller/launch.h"
#include "wire/reset.h"

#define RESET_PATIENCE_MS 120000

int worker_check_name(const char *name, struct error *err)
{
    size_t length = strnlen(name, WORKER_NAME_SIZE);
    if (!length || length == WORKER_NAME_SIZE ||
        strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-") != length)
        return error_set(err, ERROR_INVALID, "a name must be 1 to 47 of [a-z0-9-]");
    return 0;
}

int controller_fd(const struct controller *controller)
{
    return controller->fd;
}

void controller_stop(struct controller *controller)
{
    if (controller)
        controller->ops->stop(controller);
}

int controller_create(struct controller *controller, const struct worker_order *order,
                      struct worker_address *address, struct error *err)
{
    *address = (struct worker_address){0};
    return controller->ops->create(controller, order, address, err);
}

int controller_delete(struct controller *controller, const char *name, struct error *err)
{
    return controller->ops->remove(controller, name, err);
}

int controller_list(struct controller *controller, struct buf *names, struct error *err)
{
    return controller->ops->list(controller, names, err);
}

int controller_describe_templates(struct controller *controller, const char *name, json_t **out,
                                  struct error *err)
{
    return controller->ops->describe_templates(controller, name, out, err);
}

bool controller_is_shared(const struct controller *controller)
{
    return controller->ops->dial != NULL;
}

int controller_dial(struct controller *controller, const char *name,
                    const struct worker_address *address, uint64_t fence, struct error *err)
{
    if (!controller_is_shared(controller))
        return error_set(err, ERROR_GONE, "worker %s has ended with its channel", name);
    return controller->ops->dial(controller, name, address, fence, err);
}

bool controller_resets_in_place(const struct controller *controller)
{
    return controller_is_shared(controller) && controller->ops->resets_in_place(controller);
}

struct reset_target {
    struct controller *controller;
    const struct worker_order *order;
    const struct worker_address *address;
};

static int dial_target(void *context, struct error *err)
{
    const struct reset_target *target = context;
    return controller_dial(target->controller, target->order->name, target->address,
                           target->order->fence, err);
}

int controller_reset(struct controller *controller, const struct worker_order *order,
                     const struct worker_address *address, struct error *err)
{
    if (!controller_resets_in_place(controller))
        return error_set(err, ERROR_INTERNAL, "worker %s cannot be reset in place", order->name);
    return reset_worker(dial_target, &(struct reset_target){controller, order, address},
                        clock_now_ms() + RESET_PATIENCE_MS, err);
}
