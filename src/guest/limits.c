/* Watching the limits: by the cgroup's counters where there is one, and by /proc where not. */
#include "guest/limits.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>

#include "base/io.h"
#include "base/util.h"
#include "wire/messages.h"

/* A tenth of a second each. Less is not worth a notice. */
#define THROTTLED_PERIODS 5
/* The process that was refused, and those that waited for it, may have ended before we count. */
#define ENDED_PROCESSES 4

/* The number after `key` at the start of a line, or at the start of the text if no line has it. */
static int64_t read_number(int fd, const char *key)
{
    char text[2048] = "\n";
    ssize_t length = pread(fd, text + 1, sizeof text - 2, 0);
    text[MAX(length, 0) + 1] = '\0';
    const char *at = strstr(text, key);
    return strtoll(at ? at + strlen(key) : text, NULL, 10);
}

static int64_t read_counter(const struct limits *limits, enum guest_counter counter)
{
    static const char *const keys[] = {"\noom_kill ", "\nmax ", "\nmax ", "\nnr_throttled "};
    const struct packet_fds *files = &limits->counters;
    return counter < files->count ? read_number(files->fd[counter], keys[counter]) : 0;
}

static int64_t since_start(const struct limit_watch *watch, enum guest_counter counter)
{
    return read_counter(watch->limits, counter) - watch->at_start[counter];
}

/* Adds up one figure from a file of each workload process. */
static int64_t sum_over_processes(const char *file, const char *key)
{
    cleanup_dir DIR *proc = opendir("/proc");
    int64_t sum = 0;
    for (const struct dirent *entry; proc && (entry = readdir(proc));) {
        char path[sizeof entry->d_name + 32];
        if (strtol(entry->d_name, NULL, 10) <= 1)
            continue;
        snprintf(path, sizeof path, "%s/%s", entry->d_name, file);
        cleanup_close int fd = openat(dirfd(proc), path, O_RDONLY | O_CLOEXEC);
        sum += fd < 0 ? 0 : read_number(fd, key);
    }
    return sum;
}

int64_t limits_proportional_kib(void)
{
    return sum_over_processes("smaps_rollup", "\nPss:");
}

/* What RLIMIT_NPROC counts. In a jail without root, the guest has the workload's uid too. */
static int64_t count_threads(const struct workload *workload)
{
    cleanup_close int own = workload->has_root ? -1 : open("/proc/1/status", O_RDONLY | O_CLOEXEC);
    return sum_over_processes("status", "\nThreads:") +
           (own < 0 ? 0 : read_number(own, "\nThreads:"));
}

/* An rlimit bounds each process alone, so their sum is ours to watch. */
static void check_without_cgroup(struct limit_watch *watch)
{
    const struct workload *workload = watch->limits->workload;
    int64_t limit_kib = workload->memory_bytes / 1024;
    /* RSS is cheap but counts a shared page once for each process; PSS is exact and slow. */
    watch->out_of_memory |= sum_over_processes("status", "\nVmRSS:") > limit_kib &&
                            limits_proportional_kib() > limit_kib;
    watch->out_of_pids |=
        !workload->in_pod && count_threads(workload) + ENDED_PROCESSES >= workload->pids;
}

struct limit_watch limit_watch_start(const struct limits *limits)
{
    struct limit_watch watch = {.limits = limits};
    for (enum guest_counter counter = 0; counter < ARRAY_SIZE(watch.at_start); counter++)
        watch.at_start[counter] = read_counter(limits, counter);
    return watch;
}

void limit_watch_check(struct limit_watch *watch)
{
    if (watch->limits->counters.count) {
        watch->out_of_memory |= since_start(watch, COUNTER_OOM_KILLS) > 0;
        watch->out_of_pids |= since_start(watch, COUNTER_PIDS_FULL) > 0;
    } else {
        check_without_cgroup(watch);
    }
    struct statvfs disk;
    const char *writable = watch->limits->workload->in_pod ? "/home" : "/";
    watch->out_of_disk |= statvfs(writable, &disk) == 0 && (!disk.f_bavail || !disk.f_favail);
}

void limit_watch_explain_memory(const struct limit_watch *watch, struct buf *out)
{
    if (watch->limits->counters.count && !watch->limits->workload->in_pod &&
        !since_start(watch, COUNTER_MEMORY_FULL))
        buf_puts(out, "all sandboxes together ran out of memory (SANDBOX_TOTAL_MEMORY_BYTES)");
    else
        buf_printf(out,
                   "the sandbox passed its memory limit of %g MiB (SANDBOX_WORKER_MEMORY_BYTES)",
                   in_mib(watch->limits->workload->memory_bytes));
}

void limit_watch_report(const struct limit_watch *watch, const char *error_name,
                        struct wire_stream *stream)
{
    const struct workload *workload = watch->limits->workload;
    /* Under an rlimit an allocation fails, where under a cgroup the process would be killed. */
    bool has_rlimit = !watch->limits->counters.count || workload->in_pod;
    if (has_rlimit && error_name && strcmp(error_name, "MemoryError") == 0)
        message_send_notice(stream,
                            "The sandbox has %g MiB of memory (SANDBOX_WORKER_MEMORY_BYTES).",
                            in_mib(workload->memory_bytes));
    if (watch->out_of_pids && workload->in_pod)
        message_send_notice(stream, "The sandbox reached its node's limit on a pod's processes and "
                                    "threads (the kubelet's podPidsLimit).");
    else if (watch->out_of_pids)
        message_send_notice(stream,
                            "The sandbox reached its limit of %" PRId64
                            " processes and threads (SANDBOX_WORKER_PIDS).",
                            workload->pids);
    if (watch->out_of_disk)
        message_send_notice(stream,
                            "The sandbox filled its disk of %g MiB (SANDBOX_WORKER_DISK_BYTES).",
                            in_mib(workload->disk_bytes));
    if (since_start(watch, COUNTER_THROTTLED) >= THROTTLED_PERIODS)
        message_send_notice(stream,
                            "The sandbox was slowed to its limit of %g CPUs (SANDBOX_WORKER_CPUS).",
                            (double)workload->millicpus / 1000);
}
