/* The local backend: a worker is a jail on this host, with a guest and a Python kernel in it. */
#pragma once

#include "base/settings.h"
#include "jail/jail.h"
#include "wire/door.h"

struct local;

/* Call it as jail_host_open asks. It lasts as long as the process. */
int local_open(const struct settings *settings, bool privileged, struct cgroup_tree *cgroups,
               struct local **out, struct error *err);

const struct jail_features *local_features(const struct local *local);

/* Returns the socket to the guest, as child_create does. *jail is left NULL unless there is one to
 * destroy later; if it is set after a failure, the error is ERROR_TIMEOUT. Any thread may call. */
int local_create(struct local *local, const char *name, const char *template,
                 const struct door_verifier *verifier, struct jail **jail, struct error *err);
