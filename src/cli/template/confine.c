/* The confined unpacker. */
#include "cli/template/confine.h"

#include <iconv.h>
#include <openssl/evp.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/creds.h"
#include "base/io.h"
#include "base/packet.h"
#include "base/util.h"
#include "cli/interrupt.h"
#include "cli/template/seal.h"
#include "jail/ids.h"
#include "jail/mounts.h"

#define MEMORY_MAX_BYTES (1024 * MIB)
#define CPU_MAX_SECONDS 3600
#define REPORT_MAX_BYTES (128 * KIB)
#define SPOOL_NAME "spool"
#define FILE_CAPS \
    (CAP_BIT(CAP_CHOWN) | CAP_BIT(CAP_DAC_OVERRIDE) | CAP_BIT(CAP_FOWNER) | CAP_BIT(CAP_FSETID))

/* All the descriptors that the unpacker has. What libraries print goes to the report's. */
enum {
    INPUT_FD,
    SPOOL_FD,
    REPORT_FD,
    PARENT_FD
};

/* Files and memory. Nothing that makes a process or a socket, or that sends a signal. */
static const char *const allowed_calls[] = {
    "brk",          "close",     "exit_group", "fchmod",      "fchmodat",        "fchown",
    "fchownat",     "fcntl",     "fstat",      "ftruncate",   "futex",           "getdents64",
    "getpid",       "getrandom", "gettid",     "lgetxattr",   "linkat",          "lseek",
    "lsetxattr",    "lstat",     "madvise",    "mkdirat",     "mknodat",         "mmap",
    "mprotect",     "mremap",    "munmap",     "newfstatat",  "openat",          "openat2",
    "pread64",      "pwrite64",  "read",       "readlink",    "readlinkat",      "rt_sigprocmask",
    "rt_sigreturn", "sendmsg",   "stat",       "sigaltstack", "clock_gettime",   "statx",
    "symlinkat",    "unlinkat",  "utimensat",  "write",       "restart_syscall", "renameat",
    "renameat2"};

static int load_filter(struct error *err)
{
    scmp_filter_ctx context = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    int failed = !context;
    for (size_t i = 0; !failed && i < ARRAY_SIZE(allowed_calls); i++)
        failed = seccomp_rule_add(context, SCMP_ACT_ALLOW,
                                  seccomp_syscall_resolve_name(allowed_calls[i]), 0);
    failed = failed || seccomp_load(context);
    seccomp_release(context);
    return failed ? error_set(err, ERROR_INTERNAL, "could not load the seccomp filter") : 0;
}

/* The mount is noexec, so no library can be led to load code that the archive has brought. */
static int enter_layer(int layer, struct error *err)
{
    if (fchdir(layer) < 0 || unshare(CLONE_NEWNS) < 0 ||
        mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return error_errno(err, "make a mount namespace");
    cleanup_close int tree = open_tree(AT_FDCWD, ".", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (tree < 0 || move_mount(tree, "", AT_FDCWD, ".", MOVE_MOUNT_F_EMPTY_PATH) < 0 ||
        fchdir(tree) < 0)
        return error_errno(err, "mount the layer");
    if (mount_restrict(".", 0, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC, err) < 0)
        return -1;
    return mount_pivot_here(err);
}

static void lower_limit(__rlimit_resource_t resource, rlim_t most)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, most);
        setrlimit(resource, &limit);
    }
}

static int confine_self(int layer, const struct unpacking *job, int report, int *parent,
                        struct error *err)
{
    interrupt_forget();
    umask(0);
    const int fds[] = {job->input, job->spool, report, *parent};
    if (packet_receive_outcome(*parent, NULL, NO_DEADLINE, err) < 0 ||
        (job->has_owners && creds_become(0, err) < 0) || enter_layer(layer, err) < 0 ||
        io_arrange_fds(fds, ARRAY_SIZE(fds), err) < 0)
        return -1;
    *parent = PARENT_FD;
    if (creds_bound_caps(0, err) < 0 || creds_set_caps(FILE_CAPS, FILE_CAPS, 0, err) < 0)
        return -1;
    /* Only now, since a change of ids clears it. The command may have died before. */
    struct pollfd hung_up = {.fd = PARENT_FD};
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || poll(&hung_up, 1, 0) != 0)
        return error_set(err, ERROR_LOST, "the command has ended");
    lower_limit(RLIMIT_CORE, 0);
    lower_limit(RLIMIT_CPU, CPU_MAX_SECONDS);
#ifndef __SANITIZE_ADDRESS__
    lower_limit(RLIMIT_DATA, MEMORY_MAX_BYTES);
#endif
    return load_filter(err);
}

static int work_and_report(unpacker *work, struct unpacking job, struct error *err)
{
    job.input = INPUT_FD;
    job.spool = SPOOL_FD;
    cleanup_json json_t *report = json_pack("{s:[]}", "notes");
    cleanup_buf struct buf text = {0};
    if (work(&job, report, err) < 0)
        return -1;
    json_append(&text, report);
    return buf_check(&text, err) < 0 ? -1 : io_write_all(REPORT_FD, text.data, text.length, err);
}

/* These libraries read their configuration at first use, which must not be the archive's. */
static void prepare_libraries(void)
{
    unsigned char digest[EVP_MAX_MD_SIZE];
    EVP_Digest("", 0, digest, NULL, EVP_sha256(), NULL);
    iconv_t converter = iconv_open("ASCII", "UTF-8");
    if ((intptr_t)converter != -1)
        iconv_close(converter);
}

static int write_id_maps(pid_t pid, uid_t first_id, struct error *err)
{
    char path[32];
    const struct id_map range = {0, first_id, first_id, ID_RANGE_SIZE, false};
    const struct id_map own = {0, geteuid(), getegid(), 1, true};
    snprintf(path, sizeof path, "/proc/%d", pid);
    cleanup_close int proc = open(path, O_PATH | O_CLOEXEC);
    if (proc < 0)
        return error_errno(err, "open %s", path);
    if (creds_map_ids(proc, first_id ? &range : &own, err) < 0)
        return error_wrap(err, "set up a user namespace (see `berth doctor`)");
    return 0;
}

static int await_outcome(int child, struct error *err)
{
    struct pollfd ready[] = {{.fd = child, .events = POLLIN},
                             {.fd = interrupt_fd(), .events = POLLIN}};
    clock_poll(ready, ARRAY_SIZE(ready), NO_DEADLINE);
    if (interrupt_check(err) < 0)
        return -1;
    if (packet_receive_outcome(child, NULL, NO_DEADLINE, err) == 0)
        return 0;
    if (err->kind == ERROR_LOST)
        return error_set(err, ERROR_LOST,
                         "the unpacker died; it may use %zu MiB of memory and %d seconds of CPU",
                         MEMORY_MAX_BYTES / MIB, CPU_MAX_SECONDS);
    return -1;
}

static int run_unpacker(int layer, uid_t first_id, unpacker *work, const struct unpacking *job,
                        int report, struct error *err)
{
    cleanup_close int ours = -1;
    cleanup_close int theirs = -1;
    if (packet_pair(&ours, &theirs, err) < 0)
        return -1;
    prepare_libraries();
    const unsigned long namespaces =
        CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS;
    pid_t pid = (pid_t)syscall(SYS_clone, namespaces | SIGCHLD, NULL, NULL, NULL, NULL);
    if (pid == 0) {
        close(ours);
        bool done = confine_self(layer, job, report, &theirs, err) == 0 &&
                    work_and_report(work, *job, err) == 0;
        packet_send_outcome(theirs, done ? NULL : err, NULL);
        _exit(0);
    }
    if (pid < 0)
        return error_errno(err, "make namespaces to unpack in (see `berth doctor`)");
    close_fd(&theirs);

    int result = write_id_maps(pid, first_id, err);
    if (result == 0) {
        packet_send_outcome(ours, NULL, NULL);
        result = await_outcome(ours, err);
    }
    /* Whatever it has said, the tree must be still before we look at it. */
    kill(pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return result;
}

int confine_open_spool(int layer, struct error *err)
{
    cleanup_close int spool =
        io_open_beneath(layer, SPOOL_NAME, O_RDWR | O_CREAT | O_EXCL, 0600, err);
    if (spool >= 0 && unlinkat(layer, SPOOL_NAME, 0) < 0)
        return error_errno(err, "remove " SPOOL_NAME);
    return take_fd(&spool);
}

static int read_report(int file, json_t **report, struct error *err)
{
    cleanup_buf struct buf text = {0};
    if (lseek(file, 0, SEEK_SET) < 0)
        return error_errno(err, "read the unpacker's report");
    if (io_read_all(file, REPORT_MAX_BYTES, &text, err) < 0 ||
        json_parse_object(text.data, text.length, report, err) < 0)
        return error_wrap(err, "the image's settings");
    return 0;
}

static void close_ranges(struct id_ranges **ranges)
{
    id_ranges_close(*ranges);
}

int confine_unpack(int layer, uid_t id_base, unpacker *work, struct unpacking job, json_t **report,
                   struct error *err)
{
    cleanup_close int spool = job.spool = confine_open_spool(layer, err);
    if (spool < 0)
        return -1;
    cleanup_close int report_file = memfd_create("report", MFD_CLOEXEC);
    if (report_file < 0)
        return error_errno(err, "make a file in memory");

    __attribute__((cleanup(close_ranges))) struct id_ranges *ranges = NULL;
    uid_t first_id = 0;
    job.has_owners = geteuid() == 0;
    if (job.has_owners) {
        if (id_ranges_open(id_base, &ranges, err) < 0 ||
            id_ranges_claim(ranges, &first_id, err) < 0)
            return -1;
        if (fchown(layer, first_id, first_id) < 0)
            return error_errno(err, "give the layer to the id %u", first_id);
    }
    if (run_unpacker(layer, first_id, work, &job, report_file, err) < 0 ||
        read_report(report_file, report, err) < 0)
        return -1;
    return seal_layer(layer, first_id, *report, err);
}
