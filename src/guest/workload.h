/* Becoming a workload process: the last step before user code, for the guest's children and the
 * zygote's alike. */
#pragma once

#include <stdbool.h>

#include "base/creds.h"
#include "base/packet.h"

#define WORKLOAD_ID 1000

/* What `sudo` can bring: enough to own files, switch users and run a package manager. */
#define WORKLOAD_CAPS                                                                             \
    (CAP_BIT(CAP_CHOWN) | CAP_BIT(CAP_DAC_OVERRIDE) | CAP_BIT(CAP_FOWNER) | CAP_BIT(CAP_FSETID) | \
     CAP_BIT(CAP_KILL) | CAP_BIT(CAP_SETGID) | CAP_BIT(CAP_SETUID) | CAP_BIT(CAP_SETFCAP) |       \
     CAP_BIT(CAP_NET_BIND_SERVICE) | CAP_BIT(CAP_SYS_CHROOT))

/* The guest must hold a capability that the workload never can. The kernel then refuses to let the
 * workload trace it or change its scheduling, even under the same uid. */
#define GUEST_CAPS (WORKLOAD_CAPS | CAP_BIT(CAP_SETPCAP) | CAP_BIT(CAP_SYS_PTRACE))

/* Plain data, sent from the controller to the guest and to the zygote. */
struct workload {
    bool has_root; /* the jail has a whole id range, and the caller is its root */
    bool sudo;
    bool as_root; /* with `sudo`: one process stays root, with what sudo would give it */
    bool in_pod;  /* the caller has the workload's uid, and no capability */
    int64_t memory_bytes;
    int64_t millicpus;
    int64_t pids;
    int64_t disk_bytes;
    char workdir[256]; /* where its processes start, if that exists; otherwise in the home folder */
};

/* Joins `cgroup`, or takes rlimits if that is empty; keeps only `fds`, as descriptors 0, 1, 2 ...;
 * starts a session; and gives up every privilege, or with `as_root` all but WORKLOAD_CAPS. Does not
 * allocate. The caller is left undumpable until it executes a program, since a guest's child still
 * holds a copy of the guest's memory. */
int workload_enter(const struct workload *workload, const struct packet_fds *cgroup, const int *fds,
                   int fd_count, struct error *err);

/* The step of that which enters the folder where programs start. */
int workload_enter_folder(const struct workload *workload, struct error *err);
