/* What `berth controller` makes workers with. Any thread may call, and calls do not wait for one
 * another. The promises and the errors are those of client.h. */
#pragma once

#include "base/settings.h"
#include "controller/client.h"

struct controller_backend {
    const struct controller_backend_ops *ops;
};

struct controller_backend_ops {
    bool resets_in_place;
    /* Returns once the worker can be dialled. `verifier` is what its guest checks a knock against,
     * in hex (wire/door.h). */
    int (*create)(struct controller_backend *backend, const struct worker_order *order,
                  const char *verifier, struct worker_address *address, struct error *err);
    int (*remove)(struct controller_backend *backend, const char *name, struct error *err);
    /* Only the workers of this deployment. */
    int (*list)(struct controller_backend *backend, struct buf *names, struct error *err);
    /* NULL if its workers have addresses of their own. Returns a socket to the worker's door. */
    int (*dial)(struct controller_backend *backend, const char *name, struct error *err);
    /* NULL if it has only the host's. As controller_describe_templates. */
    int (*describe_templates)(struct controller_backend *backend, const char *name, json_t **out,
                              struct error *err);
    void (*close)(struct controller_backend *backend);
};

/* Its workers are the jails of a launched controller, which it takes, also on failure. It accepts
 * any image, and ignores it. */
int local_backend_open(struct controller *child, struct controller_backend **out,
                       struct error *err);

/* Its workers are pods, whose address is HOST:PORT. Borrows the settings. */
int kubernetes_backend_open(const struct settings *settings, struct controller_backend **out,
                            struct error *err);
