/* Freezing the workload. */
#include "guest/freeze.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/thread.h"
#include "base/util.h"

#define STOP_PATIENCE_MS 10000
#define JOBS_PATIENCE_MS 2000
#define GUARD_INTERVAL_SECONDS 1
#define STOLEN_TICKS_MAX 10

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
    STATE = 3,
    TERMINAL = 7,
    USER_TIME = 14,
    CHILDREN_SYSTEM_TIME = 17,
    THREADS = 20,
    START_TIME = 22,
    RESIDENT = 24
};

struct task {
    char state;
    int64_t field[RESIDENT + 1];
};

static bool read_task(int dir, const char *name, struct task *task)
{
    char text[1024];
    snprintf(text, sizeof text, "%s/stat", name);
    cleanup_close int fd =
        strtol(name, NULL, 10) > 1 ? openat(dir, text, O_RDONLY | O_CLOEXEC) : -1;
    ssize_t length = fd < 0 ? 0 : read(fd, text, sizeof text - 1);
    text[MAX(length, 0)] = '\0';
    char *at = strrchr(text, ')'); /* The name before it may hold anything. */
    if (!at || strlen(at) < 4)
        return false;
    task->state = at[2];
    at += 3;
    for (int i = STATE + 1; i <= RESIDENT; i++)
        task->field[i] = strtoll(at, &at, 10);
    return true;
}

/* D counts, because the parent of a stopped vfork child stays so. */
static bool is_still(const struct task *task)
{
    return task->state != 'R' && task->state != 'S';
}

static bool threads_are_still(const char *pid)
{
    char path[sizeof "/proc//task" + sizeof((struct dirent *)0)->d_name];
    snprintf(path, sizeof path, "/proc/%s/task", pid);
    cleanup_dir DIR *threads = opendir(path);
    struct task task;
    for (const struct dirent *entry; threads && (entry = readdir(threads));)
        if (read_task(dirfd(threads), entry->d_name, &task) && !is_still(&task))
            return false;
    return true;
}

struct census census_take(void)
{
    cleanup_dir DIR *proc = opendir("/proc");
    struct census census = {.all_stopped = proc != NULL};
    struct task task;
    for (const struct dirent *entry; proc && (entry = readdir(proc));) {
        if (!read_task(dirfd(proc), entry->d_name, &task))
            continue;
        census.processes += task.state != 'Z';
        census.resident_bytes += task.field[RESIDENT] * getpagesize();
        for (int i = USER_TIME; i <= CHILDREN_SYSTEM_TIME; i++)
            census.cpu_ticks += task.field[i];
        census.all_stopped = census.all_stopped && is_still(&task) &&
                             (task.field[THREADS] == 1 || threads_are_still(entry->d_name));
    }
    return census;
}

/* A process with a terminal. A shell that sees its job stop puts it in the background, so these
 * stop one by one, parents first, and continue in the other order. */
struct job {
    int64_t started;
    pid_t pid;
    bool was_stopped; /* by its user, and so it stays */
};

static int by_age(const void *one, const void *other)
{
    const struct job *a = one;
    const struct job *b = other;
    return a->started != b->started ? (a->started > b->started) - (a->started < b->started)
                                    : a->pid - b->pid;
}

static void stop_jobs(struct buf *jobs)
{
    cleanup_dir DIR *proc = opendir("/proc");
    struct task task;
    for (const struct dirent *entry; proc && (entry = readdir(proc));)
        if (read_task(dirfd(proc), entry->d_name, &task) && task.field[TERMINAL])
            buf_append(jobs,
                       &(struct job){task.field[START_TIME], (pid_t)strtol(entry->d_name, NULL, 10),
                                     task.state == 'T'},
                       sizeof(struct job));
    buf_sort(jobs, sizeof(struct job), by_age);

    int64_t deadline = clock_now_ms() + JOBS_PATIENCE_MS;
    for (size_t i = 0; i < BUF_COUNT(jobs, struct job); i++) {
        char pid[16];
        snprintf(pid, sizeof pid, "%d", BUF_ITEMS(jobs, struct job)[i].pid);
        kill(BUF_ITEMS(jobs, struct job)[i].pid, SIGSTOP);
        while (!threads_are_still(pid) && clock_now_ms() < deadline)
            usleep(50);
    }
}

static void continue_all(const struct buf *jobs)
{
    cleanup_dir DIR *proc = jobs->length ? opendir("/proc") : NULL;
    if (!proc) {
        kill(-1, SIGCONT);
        return;
    }
    struct task task;
    for (const struct dirent *entry; (entry = readdir(proc));) {
        if (!read_task(dirfd(proc), entry->d_name, &task))
            continue;
        struct job job = {task.field[START_TIME], (pid_t)strtol(entry->d_name, NULL, 10), false};
        if (!buf_search(jobs, &job, sizeof job, by_age))
            kill(job.pid, SIGCONT);
    }
    for (size_t i = BUF_COUNT(jobs, struct job); i-- > 0;)
        if (!BUF_ITEMS(jobs, struct job)[i].was_stopped)
            kill(BUF_ITEMS(jobs, struct job)[i].pid, SIGCONT);
}

static void *guard_main(void *argument)
{
    struct freezer *freezer = argument;
    for (;;) {
        sleep(GUARD_INTERVAL_SECONDS);
        SCOPED_LOCK(&freezer->mutex);
        if (!freezer->frozen)
            continue;
        /* Twice, since a process that was in a system call runs for a moment before it stops. */
        struct census census = census_take();
        freezer->times_awake += !census.all_stopped;
        if (freezer->times_awake > 1 ||
            census.cpu_ticks > freezer->ticks_at_freeze + STOLEN_TICKS_MAX) {
            kill(-1, SIGKILL);
            freezer->killed = true;
        }
    }
    return NULL;
}

int freezer_freeze(struct freezer *freezer, struct census *census, struct error *err)
{
    SCOPED_LOCK(&freezer->mutex);
    if (!freezer->guarded && thread_start(NULL, guard_main, freezer, err) < 0)
        return -1;
    if (!freezer->frozen)
        stop_jobs(&freezer->jobs);
    freezer->guarded = freezer->frozen = true;
    freezer->times_awake = 0;

    int64_t deadline = clock_now_ms() + STOP_PATIENCE_MS;
    for (useconds_t pause = 20;; pause = MIN(2 * pause, 10000)) {
        kill(-1, SIGSTOP);
        *census = census_take();
        freezer->ticks_at_freeze = census->cpu_ticks;
        if (census->all_stopped)
            return 0;
        if (clock_now_ms() > deadline)
            return error_set(err, ERROR_INVALID, "a process in the sandbox does not stop; kill it");
        usleep(pause);
    }
}

bool freezer_thaw(struct freezer *freezer)
{
    SCOPED_LOCK(&freezer->mutex);
    if (freezer->frozen)
        continue_all(&freezer->jobs);
    buf_free(&freezer->jobs);
    bool killed = freezer->killed;
    freezer->frozen = freezer->killed = false;
    return killed;
}
