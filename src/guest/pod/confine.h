/* What a pod's guest asks of its container, and adds to it. */
#pragma once

#include "base/packet.h"

/* Refuses any place but a container as pod.h describes. Nothing may be wiped before this. */
int confine_check(struct error *err);

/* Once in a pod's life. Refuses a pod whose mounts are wrong, or hold files that a reset would
 * destroy. Then loads the seccomp filter, for good. */
int confine_pod(struct error *err);

/* By enum guest_counter, or none if the container's cgroup cannot be read. */
struct packet_fds confine_open_counters(void);
