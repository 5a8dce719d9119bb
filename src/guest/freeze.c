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
#define GUARD_INTERVAL_SECONDS 1
#define STOLEN_TICKS_MAX 10

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
    STATE = 3,
    USER_TIME = 14,
    CHILDREN_SYSTEM_TIME = 17,
    THREADS = 20,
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
        kill(-1, SIGCONT);
    bool killed = freezer->killed;
    freezer->frozen = freezer->killed = false;
    return killed;
}
