/* Ridding a pod of all that its last member left. */
#include "guest/pod/sweep.h"

#include <linux/keyctl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/util.h"
#include "guest/freeze.h"
#include "guest/pod/wipe.h"

#define PROCESSES_PATIENCE_MS 10000
#define FILES_PATIENCE_MS 20000
#define SOCKETS_PATIENCE_MS 2000
#define PAUSE_US 1000
#define TABLE_MAX_BYTES (64 * MIB)

int sweep_processes(int64_t *removed, struct error *err)
{
    int64_t deadline = clock_now_ms() + PROCESSES_PATIENCE_MS;
    /* It finds zombies too, and no fork can slip past it. */
    while (kill(-1, SIGKILL) == 0 || errno != ESRCH) {
        if (clock_now_ms() > deadline)
            return error_set(err, ERROR_INVALID, "a process does not end");
        usleep(PAUSE_US);
        while (waitpid(-1, NULL, WNOHANG | __WALL) > 0)
            ++*removed;
    }
    struct census census = census_take();
    if (census.processes || !census.all_stopped)
        return error_set(err, ERROR_INVALID, "/proc still shows a process, or cannot be read");
    return 0;
}

static int sweep_files(int64_t *removed, struct error *err)
{
    return wipe_mounts(clock_now_ms() + FILES_PATIENCE_MS, removed, err) < 0 ? -1
                                                                             : wipe_verify(err);
}

static int64_t number_in(const char *line, int column)
{
    for (int i = 0; i < column; i++) {
        line += strspn(line, " ");
        line += strcspn(line, " \n");
    }
    return strtoll(line, NULL, 10);
}

/* Appends, as int64_t, one column of a table in /proc, which a kernel may lack. Unless
 * `owner_column` is 0, only the rows with our uid there count. */
static int read_column(const char *path, int column, int owner_column, struct buf *numbers,
                       struct error *err)
{
    cleanup_buf struct buf text = {0};
    if (io_read_file(AT_FDCWD, path, TABLE_MAX_BYTES, &text, err) < 0)
        return err->errnum == ENOENT ? 0 : -1;
    for (const char *line = buf_text(&text); (line = strchr(line, '\n')) && *++line;)
        if (!owner_column || number_in(line, owner_column) == getuid())
            buf_append(numbers, &(int64_t){number_in(line, column)}, sizeof(int64_t));
    return buf_check(numbers, err);
}

static int remove_segment(int id)
{
    return shmctl(id, IPC_RMID, NULL);
}

static int remove_semaphores(int id)
{
    return semctl(id, 0, IPC_RMID);
}

static int remove_queue(int id)
{
    return msgctl(id, IPC_RMID, NULL);
}

static int sweep_ipc(int64_t *removed, struct error *err)
{
    static const struct {
        const char *table; /* which lists also those that have no modes */
        int (*remove)(int id);
    } kinds[] = {{"/proc/sysvipc/shm", remove_segment},
                 {"/proc/sysvipc/sem", remove_semaphores},
                 {"/proc/sysvipc/msg", remove_queue}};
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        cleanup_buf struct buf ids = {0};
        if (read_column(kinds[i].table, 1, 0, &ids, err) < 0)
            return -1;
        for (size_t j = 0; j < BUF_COUNT(&ids, int64_t); j++)
            *removed += kinds[i].remove((int)BUF_ITEMS(&ids, int64_t)[j]) == 0;
    }

    /* By the kernel's own counts, which do not depend on /proc. */
    struct shm_info segments = {0};
    struct seminfo semaphores = {0};
    struct msginfo queues = {0};
    if ((shmctl(0, SHM_INFO, (void *)&segments) < 0 || semctl(0, 0, SEM_INFO, &semaphores) < 0 ||
         msgctl(0, MSG_INFO, (void *)&queues) < 0) &&
        errno != ENOSYS)
        return error_errno(err, "count the System V objects");
    if (segments.used_ids || semaphores.semusz || queues.msgpool)
        return error_set(err, ERROR_INVALID, "a System V object cannot be removed");
    return 0;
}

/* A uid's keyrings are shared by the whole node, so they cannot be wiped. The filter keeps the
 * workload from them, as it does us. */
static int sweep_keyrings(int64_t *removed, struct error *err)
{
    *removed = 0;
    if (syscall(SYS_keyctl, KEYCTL_GET_KEYRING_ID, KEY_SPEC_THREAD_KEYRING, 0) >= 0 ||
        (errno != EPERM && errno != ENOSYS))
        return error_set(err, ERROR_INVALID, "keyrings are within the workload's reach");
    return 0;
}

/* A connection that is closed, or not yet accepted, has no inode. One of another uid is the node's,
 * such as that of `kubectl port-forward`. */
static int count_sockets(int64_t *count, struct error *err)
{
    static const char *const tables[] = {"/proc/net/tcp",  "/proc/net/tcp6", "/proc/net/udp",
                                         "/proc/net/udp6", "/proc/net/icmp", "/proc/net/icmp6"};
    cleanup_buf struct buf inodes = {0};
    struct stat listener;
    if (fstat(POD_LISTENER_FD, &listener) < 0)
        return error_errno(err, "examine the door");
    for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
        if (read_column(tables[i], 9, 7, &inodes, err) < 0)
            return -1;
    if (read_column("/proc/net/unix", 6, 0, &inodes, err) < 0)
        return -1;
    *count = 0;
    for (size_t i = 0; i < BUF_COUNT(&inodes, int64_t); i++) {
        ino_t inode = (ino_t)BUF_ITEMS(&inodes, int64_t)[i];
        *count += inode && inode != listener.st_ino;
    }
    return 0;
}

/* A Unix socket that was sent to itself outlives its process, with every descriptor sent along,
 * until the kernel collects it. Closing another prompts that. */
static int sweep_sockets(int64_t *removed, struct error *err)
{
    int64_t deadline = clock_now_ms() + SOCKETS_PATIENCE_MS;
    for (int64_t count; count_sockets(&count, err) == 0; usleep(PAUSE_US)) {
        if (!count)
            return 0;
        if (clock_now_ms() > deadline)
            return error_set(err, ERROR_INVALID, "a socket is still open");
        *removed = MAX(*removed, count);
        close_fd(&(int){socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)});
    }
    return -1;
}

json_t *sweep_all(int64_t killed)
{
    static int (*const sweep[RESET_STEP_COUNT])(int64_t *, struct error *) = {
        [RESET_PROCESSES] = sweep_processes,
        [RESET_FILES] = sweep_files,
        [RESET_IPC] = sweep_ipc,
        [RESET_KEYRINGS] = sweep_keyrings,
        [RESET_SOCKETS] = sweep_sockets,
    };
    json_t *steps = json_object();
    bool clean = true;
    /* No step after a failed one: files must not be walked while a process can move them. */
    for (size_t i = 0; clean && i < RESET_STEP_COUNT; i++) {
        struct error why;
        int64_t removed = i == RESET_PROCESSES ? killed : 0;
        clean = sweep[i](&removed, &why) == 0;
        json_object_set_new(steps, reset_step_names[i],
                            json_pack("{s:I, s:b, s:o*}", "removed", (json_int_t)removed, "clean",
                                      clean, "why", clean ? NULL : json_ctext(why.message)));
    }
    return steps;
}
