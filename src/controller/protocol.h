/* What the service may ask of the controller. This is all that the privileged side parses.
 *
 * When it has started, the controller sends an outcome and then its jail_features. After that each
 * request is one packet that carries a socket of its own, on which the controller answers with an
 * outcome: for CREATE with the guest's channel, and for LIST with a file of names. */
#pragma once

#include <stdint.h>

#include "controller/client.h"
#include "wire/door.h"

enum request_type {
    REQUEST_CREATE,
    REQUEST_DELETE,
    REQUEST_LIST,
    REQUEST_TYPE_COUNT
};

struct request {
    uint32_t type;
    char name[WORKER_NAME_SIZE];
    char template[TEMPLATE_NAME_SIZE];
    uint64_t revision;
    struct door_verifier verifier; /* only handed on to the guest; empty for no door */
};

/* Takes `socket`, which leads to the controller whose keeper is the child process `keeper`.
 * Takes `templates` too. */
int controller_attach(int socket, int keeper, int templates, struct controller **out,
                      struct error *err);

/* As controller_create. With a verifier that is not empty, the socket is not a channel but the
 * entrance of the guest's door (guest/door.h), and the guest exits when it is closed. */
int child_create(struct controller *controller, const struct worker_order *order,
                 const struct door_verifier *verifier, struct error *err);
