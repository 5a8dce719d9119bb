/* The service's handle on the controller, which is a child of its own or is shared with other
 * replicas (launch.h). Any thread may call, and calls do not wait for one another. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "template/template.h"

/* A worker's name is 1 to 47 of [a-z0-9-]. The controller keeps it unchanged. */
#define WORKER_NAME_SIZE 48
#define WORKER_IMAGE_SIZE 512

struct controller;

int worker_check_name(const char *name, struct error *err);

struct worker_order {
    const char *name;
    const char *template;
    const char *image; /* "" for none */
    uint64_t fence;    /* of the connection that is returned; see controller_dial */
    uint64_t revision; /* unless 0, a template that has another by now is ERROR_NOT_FOUND */
};

/* Where a shared controller's worker is reached. It is no secret, and any replica can use it. */
struct worker_address {
    char text[64];
};

/* Builds a worker and returns the socket to its guest, for wire_connect.
 * After ERROR_LOST or ERROR_TIMEOUT the worker may or may not exist; after ERROR_CONFLICT one of
 * that name does; after any other error there is none. */
int controller_create(struct controller *controller, const struct worker_order *order,
                      struct worker_address *address, struct error *err);

/* Returns 0 once the worker's processes, mounts and cgroups are gone, also if there was no such
 * worker. It waits for a create of that name that has begun. */
int controller_delete(struct controller *controller, const char *name, struct error *err);

/* Appends the name of every worker, each followed by a NUL. A worker is listed from the moment its
 * create is received, and requests are received in the order they were sent. */
int controller_list(struct controller *controller, struct buf *names, struct error *err);

/* Gives {name, revision, default, over_host, languages, workdir, preload} of what `name` means now,
 * or for NULL {templates: [...]} of all. An unknown name is ERROR_NOT_FOUND. The caller owns *out.
 */
int controller_describe_templates(struct controller *controller, const char *name, json_t **out,
                                  struct error *err);

/* Whether its workers outlive their channels and this process, and can be dialled. */
bool controller_is_shared(const struct controller *controller);

/* For a shared one. Returns another socket to the guest. A guest has one channel at a time: this
 * one ends the one before, unless that had a higher `fence`, which is ERROR_CONFLICT. ERROR_GONE
 * means that the worker is no more, and ERROR_LOST or ERROR_TIMEOUT that it was not reached. A
 * guest of another revision is ERROR_UNAVAILABLE. */
int controller_dial(struct controller *controller, const char *name,
                    const struct worker_address *address, uint64_t fence, struct error *err);

/* Whether a used worker is cleaned by controller_reset, or by a delete and a create. */
bool controller_resets_in_place(const struct controller *controller);

/* Has the guest wipe its worker, checks the evidence, and returns a socket as controller_create
 * does. ERROR_DAMAGED means that the guest answered, but did not prove the worker clean. */
int controller_reset(struct controller *controller, const struct worker_order *order,
                     const struct worker_address *address, struct error *err);
