/* What the controller and a new guest say to each other before the guest greets the service.
 *
 *     controller -> guest   struct guest_setup, with the cgroup's descriptors
 *     guest -> controller   an outcome; for PYTHON_FORKED, with a kernel's four descriptors
 *     controller -> guest   for PYTHON_FORKED, the kernel's pid, or 0 if the zygote failed
 *
 * Then the socket is closed. So the controller never reads from a jail that has run user code. */
#pragma once

#include <string.h>

#include "guest/workload.h"
#include "wire/door.h"

#define GUEST_CHANNEL_FD 3
#define GUEST_SETUP_FD 4
#define GUEST_LAYERS_FD 5

#define BASH_PATH "/bin/bash"
#define PYTHON_PATH "/usr/bin/python3"
/* Isolated from the user's folders, so that nothing there can stand in for the kernel's imports. */
#define PYTHON_KERNEL_ARGS "-I", "-u", "/opt/berth/python/main.py"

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

enum program {
    PROGRAM_PYTHON,
    PROGRAM_NODE,
    PROGRAM_BASH,
    PROGRAM_COUNT
};

#define SETUP_PATH_SIZE 256
#define SETUP_MAX_VARIABLES 192

struct guest_setup {
    struct workload workload;
    size_t join_count;
    enum python_start python;
    char preload[1024];
    struct door_verifier verifier; /* unless empty, GUEST_CHANNEL_FD is the entrance of a door */

    /* The rest is empty unless the jail is a template's. */
    char template[64];
    char programs[PROGRAM_COUNT][SETUP_PATH_SIZE];
    /* The workload's whole environment: each ends in a NUL, and an empty one follows. It does not
     * come through the exec, where an image's LD_PRELOAD or GLIBC_TUNABLES would act on the guest.
     */
    char variables[20 * 1024];
};

static inline void setup_list_variables(struct guest_setup *setup,
                                        char *list[SETUP_MAX_VARIABLES + 1])
{
    size_t count = 0;
    for (char *at = setup->variables; *at && count < SETUP_MAX_VARIABLES; at += strlen(at) + 1)
        list[count++] = at;
    list[count] = NULL;
}
