/* What the controller and a new guest say to each other before the guest greets the service.
 *
 *     controller -> guest   struct guest_setup, with the cgroup's descriptors
 *     guest -> controller   an outcome; for PYTHON_FORKED, with a kernel's four descriptors
 *     controller -> guest   for PYTHON_FORKED, the kernel's pid, or 0 if the zygote failed
 *
 * Then the socket is closed. So the controller never reads from a jail that has run user code. */
#pragma once

#include "guest/workload.h"
#include "wire/door.h"

#define GUEST_CHANNEL_FD 3
#define GUEST_SETUP_FD 4
#define GUEST_LAYERS_FD 5

#define PYTHON_PATH "/usr/bin/python3"
/* Isolated from the user's folders, so that nothing there can stand in for the kernel's imports. */
#define PYTHON_KERNEL_ARGV PYTHON_PATH, "-I", "-u", "/opt/berth/python/main.py"

/* Standard input, output and error, and the control socket. */
#define KERNEL_FD_COUNT 4

enum python_start {
    PYTHON_ON_DEMAND,
    PYTHON_AHEAD, /* the guest starts it at once, with the preload list */
    PYTHON_FORKED,
};

/* The descriptors are `join_count` to join the workload's cgroup, and then its counters. */
enum guest_counter {
    COUNTER_OOM_KILLS,
    COUNTER_MEMORY_FULL,
    COUNTER_PIDS_FULL,
    COUNTER_THROTTLED
};

struct guest_setup {
    struct workload workload;
    size_t join_count;
    enum python_start python;
    char preload[1024];
    struct door_verifier verifier; /* unless empty, GUEST_CHANNEL_FD is the entrance of a door */
};
