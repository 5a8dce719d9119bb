/* What the two kinds of controller implement: child.c and shared.c. client.h has the contracts. */
#pragma once

#include "controller/client.h"

struct controller {
    const struct controller_ops *ops;
    int fd; /* for controller_fd */
};

struct controller_ops {
    int (*create)(struct controller *controller, const struct worker_order *order,
                  struct worker_address *address, struct error *err);
    int (*remove)(struct controller *controller, const char *name, struct error *err);
    int (*list)(struct controller *controller, struct buf *names, struct error *err);
    int (*describe_templates)(struct controller *controller, const char *name, json_t **out,
                              struct error *err);
    void (*stop)(struct controller *controller);

    /* NULL unless it is shared. */
    int (*dial)(struct controller *controller, const char *name,
                const struct worker_address *address, uint64_t fence, struct error *err);
    bool (*resets_in_place)(const struct controller *controller);
};
