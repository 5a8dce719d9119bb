/* The seccomp filter: compiled once, and loaded by every guest and every forked kernel. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"

/* Plain data, so that it can be sent to the zygote. */
struct filter {
    unsigned short length;
    struct sock_filter program[BPF_MAXINSNS];
};

int filter_compile(struct filter *filter, struct error *err);

/* The same, and no process can schedule another: a pod's guest has no capability to prevent it. */
int filter_compile_for_pod(struct filter *filter, struct error *err);

/* Call it while CAP_SYS_ADMIN is still held. The other way in, no_new_privs, would break sudo. */
static inline int filter_load(const struct filter *filter, struct error *err)
{
    struct sock_fprog program = {filter->length, (struct sock_filter *)filter->program};
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) < 0)
        return error_errno(err, "load the seccomp filter");
    return 0;
}
