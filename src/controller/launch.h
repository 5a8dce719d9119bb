/* Starting and stopping the controller as a child of the service, or connecting to a shared one.
 *
 *     service --- keeper ------- controller --- zygote
 *                 waits, then    PID 1 of the   guests ...
 *                 removes the    namespace that
 *                 cgroups        holds them all
 *
 * The controller exits when the service's socket closes, and the kernel then kills the rest. */
#pragma once

#include "base/settings.h"
#include "controller/client.h"
#include "jail/jail.h"

/* What the jails on this host are like. */
struct controller_report {
    bool privileged;
    int cgroup_version; /* 0 if limits fall back to rlimits */
    struct error why_no_cgroup;
    bool cpu_limited;
    int64_t total_memory_bytes;
    struct jail_features features;
};

/* Call it before any thread is started and before root is dropped. The caller's descriptors 0, 1
 * and 2 must be open. *report is filled as far as is known, also on failure. `templates` is
 * from templates_open, or -1 for the host's alone; it is taken, also on failure. */
int controller_launch(const struct settings *settings, int templates, struct controller **out,
                      struct controller_report *report, struct error *err);

/* The same, but it logs each way in which isolation is weaker than it could be. */
int controller_launch_aloud(const struct settings *settings, int templates, struct controller **out,
                            struct error *err);

/* For a process that holds many sockets: raises its limit on them, and ignores SIGPIPE. */
void controller_prepare_process(void);
/* Gives up root and every capability, for good. Call it before any thread is started. */
int controller_drop_root(const struct settings *settings, struct error *err);

/* In place of a launch: the controller at SANDBOX_CONTROLLER_URL. It need not be up yet. Starts no
 * thread, and borrows the settings. */
int controller_connect(const struct settings *settings, struct controller **out, struct error *err);

struct controller_survey {
    size_t workers;
    char revision[32]; /* of the controller's own build */
};

/* Only for a shared one. */
int controller_survey(struct controller *controller, struct controller_survey *out,
                      struct error *err);

/* For poll: reports POLLHUP when the controller has died. It is -1 for a shared one. */
int controller_fd(const struct controller *controller);

/* Returns when every worker is gone and the cgroups are removed. A shared one keeps its workers.
 * Accepts NULL. */
void controller_stop(struct controller *controller);
