/* The service's handle on the controller: create, delete and list, and nothing else.
 * Any thread may call, and calls do not wait for one another. */
#pragma once

#include "base/buf.h"

/* A worker's name is 1 to 47 of [a-z0-9-]. The controller keeps it unchanged. */
#define WORKER_NAME_SIZE 48
#define DEFAULT_TEMPLATE "default"

struct controller;

/* Builds a worker and returns the socket to its guest, for wire_connect.
 * After ERROR_LOST or ERROR_TIMEOUT the worker may or may not exist; after ERROR_CONFLICT one of
 * that name does; after any other error there is none. */
int controller_create(struct controller *controller, const char *name, const char *template,
                      struct error *err);

/* Returns 0 once the worker's processes, mounts and cgroups are gone, also if there was no such
 * worker. It waits for a create of that name that has begun. */
int controller_delete(struct controller *controller, const char *name, struct error *err);

/* Appends the name of every worker, each followed by a NUL. A worker is listed from the moment its
 * create is received, and requests are received in the order they were sent. */
int controller_list(struct controller *controller, struct buf *names, struct error *err);
