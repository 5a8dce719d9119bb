/* The local backend: a worker is a jail on this host, with a guest and a Python kernel in it. */
#pragma once

#include "base/settings.h"
#include "controller/protocol.h"
#include "jail/jail.h"

struct local;
struct local_worker;

struct local_config {
    const struct settings *settings;
    bool privileged;
    struct cgroup_tree *cgroups; /* or NULL */
    int templates;               /* or -1; it is taken */
};

/* Call it as jail_host_open asks. It lasts as long as the process. */
int local_open(const struct local_config *given, struct local **out, struct error *err);

const struct jail_features *local_features(const struct local *local);

/* Any thread may call the rest. */

/* Returns the socket to the guest, as child_create does. *worker is left NULL unless there is one
 * to destroy later; if it is set after a failure, the error is ERROR_TIMEOUT. */
int local_create(struct local *local, const struct request *request, struct local_worker **worker,
                 struct error *err);

/* As jail_destroy. */
int local_destroy(struct local_worker *worker, struct error *err);

/* Call it now and then. It ends the zygotes that are no longer wanted. */
void local_tidy(struct local *local);
