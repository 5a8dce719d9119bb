/* Checking the container, and narrowing it. */
#include "guest/pod/confine.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/util.h"
#include "guest/pod/pod.h"
#include "guest/pod/wipe.h"
#include "guest/setup.h"

#define FILTER_PATH "/opt/berth/filter.bpf"

_Static_assert(POD_USER_ID == WORKLOAD_ID, "a snapshot's owners are the same in a jail and a pod");

int confine_check(struct error *err)
{
    uint64_t caps;
    if (getpid() != 1)
        return error_set(err, ERROR_INVALID,
                         "the guest must be PID 1: make it the container's command, and leave "
                         "shareProcessNamespace and hostPID off");
    if (creds_get_permitted(&caps, err) < 0)
        return -1;
    if (getuid() != POD_USER_ID || getgid() != POD_USER_ID || caps)
        return error_set(err, ERROR_INVALID,
                         "the guest must run with runAsUser and runAsGroup %d, and no capabilities",
                         POD_USER_ID);
    struct statvfs root;
    if (statvfs("/", &root) < 0 || !(root.f_flag & ST_RDONLY))
        return error_set(err, ERROR_INVALID, "the root is writable: set readOnlyRootFilesystem");
    return 0;
}

static int check_mounts(struct error *err)
{
    static const char *const mounts[] = {POD_MOUNTS};
    for (size_t i = 0; i < ARRAY_SIZE(mounts); i++)
        if (access(mounts[i], R_OK | W_OK | X_OK) < 0)
            return error_set(err, ERROR_INVALID, "%s is not writable: mount an emptyDir there",
                             mounts[i]);
    cleanup_close int here = io_open_beneath(AT_FDCWD, ".", O_PATH, 0, err);
    if (here < 0)
        return error_wrap(err, "the container's runtime must offer openat2");
    if (wipe_verify_empty(err) < 0)
        return error_wrap(err, "a mount must be read-only or start empty, since a reset wipes it");
    return 0;
}

static int load(struct sock_filter *steps, size_t count, struct error *err)
{
    const struct sock_fprog program = {(unsigned short)count, steps};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) < 0)
        return error_errno(err, "load the seccomp filter");
    return 0;
}

/* The main filter has checked the architecture. */
static int refuse_queues(struct error *err)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mq_open, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    return load(steps, ARRAY_SIZE(steps), err);
}

int confine_pod(struct error *err)
{
    cleanup_buf struct buf filter = {0};
    if (check_mounts(err) < 0 ||
        io_read_file(AT_FDCWD, FILTER_PATH, BPF_MAXINSNS * sizeof(struct sock_filter), &filter,
                     err) < 0 ||
        load(BUF_ITEMS(&filter, struct sock_filter), BUF_COUNT(&filter, struct sock_filter), err) <
            0)
        return -1;
    return wipe_reaches_queues() ? 0 : refuse_queues(err);
}

struct packet_fds confine_open_counters(void)
{
    static const struct {
        const char *v2, *v1;
    } files[] = {
        [COUNTER_OOM_KILLS] = {"memory.events", "memory/memory.oom_control"},
        [COUNTER_MEMORY_FULL] = {"memory.events", "memory/memory.failcnt"},
        [COUNTER_PIDS_FULL] = {"pids.events", "pids/pids.events"},
        [COUNTER_THROTTLED] = {"cpu.stat", "cpu/cpu.stat"},
    };
    struct packet_fds counters = {0};
    cleanup_close int cgroup = open("/sys/fs/cgroup", O_PATH | O_CLOEXEC);
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        int fd = openat(cgroup, files[i].v2, O_RDONLY | O_CLOEXEC);
        if (fd < 0)
            fd = openat(cgroup, files[i].v1, O_RDONLY | O_CLOEXEC);
        if (fd < 0 && i == COUNTER_OOM_KILLS)
            break;
        counters.fd[counters.count++] = fd; /* One that is missing reads as 0. */
    }
    return counters;
}
