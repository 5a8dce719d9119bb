/* Compiling the seccomp filter.
 *
 * It has two parts. The first refuses certain arguments of calls that are otherwise fine; the
 * second allows the calls in filter_calls.inc and answers ENOSYS to all others, which makes
 * libraries fall back as they would on an older kernel. libseccomp cannot say "any value but
 * these" in a default-deny filter, so the parts are compiled apart and joined. */
#include "jail/filter.h"

#include <linux/ioprio.h>
#include <linux/netlink.h>
#include <linux/sched.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/util.h"

/* The kernel reads an int from these registers, so a comparison of all 64 bits could be evaded. */
#define INT_IS(argument, value) SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, 0xffffffff, value)

static const char *const allowed_calls[] = {
#include "jail/filter_calls.inc"
};

/* Known and refused. EPERM gives users a truer message than ENOSYS would. */
static const char *const refused_calls[] = {
    "add_key",    "bpf",         "fsconfig",      "fsmount",    "fsopen",      "fspick",
    "keyctl",     "mount",       "mount_setattr", "move_mount", "open_tree",   "perf_event_open",
    "pivot_root", "request_key", "setns",         "umount2",    "userfaultfd",
};

static const scmp_datum_t namespace_flags[] = {
    CLONE_NEWNS,  CLONE_NEWCGROUP, CLONE_NEWUTS, CLONE_NEWIPC,
    CLONE_NEWPID, CLONE_NEWUSER,   CLONE_NEWNET, CLONE_NEWTIME,
};

static int add_argument_rules(scmp_filter_ctx context)
{
    const uint32_t refuse = SCMP_ACT_ERRNO(EPERM);
    int failed = 0;
    for (size_t i = 0; i < ARRAY_SIZE(namespace_flags); i++) {
        struct scmp_arg_cmp has_flag =
            SCMP_A0(SCMP_CMP_MASKED_EQ, namespace_flags[i], namespace_flags[i]);
        failed |= seccomp_rule_add(context, refuse, SCMP_SYS(unshare), 1, has_flag);
        if (namespace_flags[i] != CLONE_NEWTIME) /* In clone, that bit is the exit signal's. */
            failed |= seccomp_rule_add(context, refuse, SCMP_SYS(clone), 1, has_flag);
    }
    failed |= seccomp_rule_add(context, refuse, SCMP_SYS(ioctl), 1, INT_IS(1, TIOCSTI));
    failed |= seccomp_rule_add(context, refuse, SCMP_SYS(ioctl), 1, INT_IS(1, TIOCLINUX));
    /* It makes the kernel load line disciplines, which have a long record of faults. */
    failed |= seccomp_rule_add(context, refuse, SCMP_SYS(ioctl), 1, INT_IS(1, TIOCSETD));

    /* Setting another process's limits needs only the same uid, which the guest may have. */
    failed |= seccomp_rule_add(context, refuse, SCMP_SYS(prlimit64), 2, SCMP_A0(SCMP_CMP_NE, 0),
                               SCMP_A2(SCMP_CMP_NE, 0));
    /* sudo goes on without an audit socket only if it gets this error. */
    return failed | seccomp_rule_add(context, SCMP_ACT_ERRNO(EPROTONOSUPPORT), SCMP_SYS(socket), 2,
                                     INT_IS(0, AF_NETLINK), SCMP_A2(SCMP_CMP_NE, NETLINK_ROUTE));
}

/* Each call may name only its caller, as 0. The guest's threads can have any number. */
static int add_pod_argument_rules(scmp_filter_ctx context)
{
    static const int by_pid[] = {SCMP_SYS(sched_setaffinity), SCMP_SYS(sched_setattr),
                                 SCMP_SYS(sched_setparam), SCMP_SYS(sched_setscheduler)};
    static const struct {
        int call;
        scmp_datum_t one_process;
    } by_kind[] = {{SCMP_SYS(setpriority), PRIO_PROCESS},
                   {SCMP_SYS(ioprio_set), IOPRIO_WHO_PROCESS}};
    const uint32_t refuse = SCMP_ACT_ERRNO(EPERM);
    int failed = add_argument_rules(context);
    for (size_t i = 0; i < ARRAY_SIZE(by_pid); i++)
        failed |= seccomp_rule_add(context, refuse, by_pid[i], 1, SCMP_A0(SCMP_CMP_NE, 0));
    for (size_t i = 0; i < ARRAY_SIZE(by_kind); i++) {
        failed |= seccomp_rule_add(context, refuse, by_kind[i].call, 1,
                                   SCMP_A0(SCMP_CMP_NE, by_kind[i].one_process));
        failed |= seccomp_rule_add(context, refuse, by_kind[i].call, 1, SCMP_A1(SCMP_CMP_NE, 0));
    }
    return failed;
}

static int add_calls(scmp_filter_ctx context, uint32_t action, const char *const names[],
                     size_t count)
{
    int failed = 0;
    for (size_t i = 0; i < count; i++) {
        /* Negative: this architecture, or this libseccomp, does not have the call. */
        int number = seccomp_syscall_resolve_name(names[i]);
        if (number >= 0)
            failed |= seccomp_rule_add(context, action, number, 0);
    }
    return failed;
}

/* Asking for another type or protocol would make the host load and run SCTP, DCCP or MPTCP. */
static int add_internet_rules(scmp_filter_ctx context, scmp_datum_t family)
{
    static const struct {
        scmp_datum_t type, protocol;
    } kinds[] = {
        {SOCK_STREAM, 0},          {SOCK_STREAM, IPPROTO_TCP}, {SOCK_DGRAM, 0},
        {SOCK_DGRAM, IPPROTO_UDP}, {SOCK_DGRAM, IPPROTO_ICMP}, {SOCK_DGRAM, IPPROTO_ICMPV6},
    };
    const scmp_datum_t without_flags = ~(uint32_t)(SOCK_CLOEXEC | SOCK_NONBLOCK);
    int failed = 0;
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        failed |= seccomp_rule_add(context, SCMP_ACT_ALLOW, SCMP_SYS(socket), 3, INT_IS(0, family),
                                   SCMP_A1(SCMP_CMP_MASKED_EQ, without_flags, kinds[i].type),
                                   INT_IS(2, kinds[i].protocol));
    return failed;
}

static int add_call_rules(scmp_filter_ctx context)
{
    static const scmp_datum_t families[] = {AF_UNIX, AF_NETLINK};
    int failed = seccomp_attr_set(context, SCMP_FLTATR_CTL_OPTIMIZE, 2); /* a binary search */
    failed |= add_internet_rules(context, AF_INET) | add_internet_rules(context, AF_INET6);
    for (size_t i = 0; i < ARRAY_SIZE(families); i++)
        failed |=
            seccomp_rule_add(context, SCMP_ACT_ALLOW, SCMP_SYS(socket), 1, INT_IS(0, families[i]));
    failed |=
        seccomp_rule_add(context, SCMP_ACT_ALLOW, SCMP_SYS(socketpair), 1, INT_IS(0, AF_UNIX));
    failed |= add_calls(context, SCMP_ACT_ALLOW, allowed_calls, ARRAY_SIZE(allowed_calls));
    return failed |
           add_calls(context, SCMP_ACT_ERRNO(EPERM), refused_calls, ARRAY_SIZE(refused_calls));
}

static int append_part(struct filter *filter, uint32_t otherwise, int (*add_rules)(scmp_filter_ctx),
                       struct error *err)
{
    cleanup_close int file = memfd_create("filter", MFD_CLOEXEC);
    if (file < 0)
        return error_errno(err, "compile the seccomp filter");
    scmp_filter_ctx context = seccomp_init(otherwise);
    int failed = !context ||
                 seccomp_attr_set(context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) ||
                 add_rules(context) || seccomp_export_bpf(context, file);
    seccomp_release(context);

    size_t room = sizeof filter->program - filter->length * sizeof filter->program[0];
    ssize_t size = failed ? -1 : pread(file, filter->program + filter->length, room, 0);
    if (size <= 0 || (size_t)size == room)
        return error_set(err, ERROR_INTERNAL, "libseccomp could not compile the filter");
    filter->length += (unsigned short)((size_t)size / sizeof filter->program[0]);
    return 0;
}

static int compile(struct filter *filter, int (*add_first_rules)(scmp_filter_ctx),
                   struct error *err)
{
    filter->length = 0;
    if (append_part(filter, SCMP_ACT_ALLOW, add_first_rules, err) < 0)
        return -1;
    /* Where the first part would allow a call, it jumps to the second. */
    for (unsigned i = 0; i < filter->length; i++) {
        struct sock_filter *step = &filter->program[i];
        if (step->code == (BPF_RET | BPF_K) && step->k == SECCOMP_RET_ALLOW)
            *step = (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, filter->length - i - 1);
    }
    return append_part(filter, SCMP_ACT_ERRNO(ENOSYS), add_call_rules, err);
}

int filter_compile(struct filter *filter, struct error *err)
{
    return compile(filter, add_argument_rules, err);
}

int filter_compile_for_pod(struct filter *filter, struct error *err)
{
    return compile(filter, add_pod_argument_rules, err);
}
