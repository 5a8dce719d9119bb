/* Jails: a program as PID 1 in namespaces of its own, on its own root, under the seccomp filter.
 *
 * A jail_host is the one process that builds them. It is PID 1 of a PID namespace that holds them
 * all, so the kernel ends every jail when it dies. */
#pragma once

#include "base/creds.h"
#include "base/embed.h"
#include "jail/cgroup.h"
#include "jail/filter.h"
#include "jail/layers.h"

struct jail_host;
struct jail;

struct jail_host_config {
    bool privileged; /* started as root */
    uid_t id_base;
    struct jail_limits limits;
    struct cgroup_tree *cgroups;         /* borrowed; NULL if there is none */
    const struct embedded_file *program; /* what a jail runs */
    const struct embedded_file *extras;  /* for /opt/berth */
    int templates; /* a folder that holds layers, or -1; close it after jail_host_open */
};

/* What this host lets jails have. */
struct jail_features {
    bool usr_writable;
    bool usr_mounts_left_out; /* something is mounted below /usr, and jails do not see it */
    /* A tmpfs keeps "user." attributes, from Linux 6.6. An overlay needs one to mark a folder that
     * hides a lower one. Without it, removing a lower folder that has contents, or making one
     * anew, fails with EIO, and renaming a folder into a lower one fails with EXDEV. */
    bool xattrs;
    bool sudo;
    struct error why_no_sudo;
};

/* Step one, in a process with no threads: its next child is PID 1 of a new PID namespace. */
int jail_host_prepare(bool privileged, struct error *err);

/* Step two, in that child: leaves the host's file system for good, and builds one trial jail. */
int jail_host_open(const struct jail_host_config *config, struct jail_host **out,
                   struct error *err);

const struct jail_features *jail_host_features(const struct jail_host *host);
const struct filter *jail_host_filter(const struct jail_host *host);
/* The same folder as on the stage, read-only; or -1. */
int jail_host_templates(const struct jail_host *host);

struct jail_program {
    char *const *argv;
    char *const *envp;
    uint64_t caps;  /* what it holds within the jail */
    const int *fds; /* become descriptors 0, 1, 2 ... */
    int fd_count;   /* at most 5. Inside a jail the next is the folder of its writable layers. */
    struct jail_layers layers;
};

/* Starts the host's program in a new jail, and returns once it has been executed. *cgroup receives
 * the worker's cgroup, if there is a tree. Any thread may call. */
int jail_start(struct jail_host *host, const char *name, const struct jail_program *program,
               struct cgroup_access *cgroup, struct jail **out, struct error *err);

/* Starts argv[0] beside the jails: on a root like theirs, with no network and no capability, but as
 * the user who owns their namespaces, so that it may enter them. This is the zygote's place, and
 * gives power over every jail: it is only for layers that are trusted as the host's /usr is. */
int jail_start_outside(struct jail_host *host, const struct jail_program *program,
                       struct jail **out, struct error *err);

/* A pidfd of the first process, for poll and setns. */
int jail_pidfd(const struct jail *jail);

/* Kills all in it, waits until they are gone and removes its cgroup. Frees it only on success. */
int jail_destroy(struct jail *jail, struct error *err);
