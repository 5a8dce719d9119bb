/* What the controller and the zygote say to each other, on the zygote's descriptor 3.
 *
 *     controller -> zygote   struct filter, once
 *     zygote -> controller   an outcome, when its imports are done
 *   then for each jail
 *     controller -> zygote   struct workload, with: a socket for the answer, the jail's pidfd, the
 *                            kernel's descriptors, and those that join its cgroup
 *     zygote -> that socket  an outcome, and after a success the kernel's pid in the jail */
#pragma once

#include "guest/setup.h"

#define ZYGOTE_FD 3

enum zygote_fd {
    ZYGOTE_ANSWER,
    ZYGOTE_PIDFD,
    ZYGOTE_KERNEL_FDS,
    ZYGOTE_CGROUP_FDS = ZYGOTE_KERNEL_FDS + KERNEL_FD_COUNT,
};
