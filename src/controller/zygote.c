/* Keeping a zygote alive, and asking it for kernels. */
#include "controller/zygote.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/util.h"
#include "controller/zygote_protocol.h"

#define IMPORT_PATIENCE_MS 50000
#define FORK_PATIENCE_MS 30000
#define RETRY_AFTER_MS 60000

struct zygote {
    struct jail_host *host;
    struct zygote_spec spec;

    pthread_mutex_t mutex;
    struct jail *process; /* or NULL */
    int socket;
    int output; /* a file of what it has printed */
    bool ready;
    int64_t retry_at_ms;
};

static void stop(struct zygote *zygote)
{
    struct error ignored;
    if (zygote->process)
        jail_destroy(TAKE(zygote->process), &ignored);
    close_fd(&zygote->socket);
    close_fd(&zygote->output);
    zygote->ready = false;
}

static int start(struct zygote *zygote, struct error *err)
{
    cleanup_close int theirs = -1;
    cleanup_close int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (null < 0 || (zygote->output = memfd_create("zygote", MFD_CLOEXEC)) < 0)
        return error_errno(err, "make its descriptors");
    if (packet_pair(&zygote->socket, &theirs, err) < 0 ||
        packet_send(zygote->socket, jail_host_filter(zygote->host), sizeof(struct filter), NULL,
                    err) < 0)
        return -1;

    const struct zygote_spec *spec = &zygote->spec;
    const char *const argv[] = {spec->python, PYTHON_KERNEL_ARGS, "zygote", spec->preload, NULL};
    const int fds[] = {null, zygote->output, zygote->output, [ZYGOTE_FD] = theirs};
    struct jail_program program = {(char *const *)argv, spec->environment, 0, fds,
                                   ARRAY_SIZE(fds),     spec->layers};
    return jail_start_outside(zygote->host, &program, &zygote->process, err);
}

/* Python's own words say more than "the connection was closed". */
static void log_output(const struct zygote *zygote)
{
    char text[4096];
    off_t size = lseek(zygote->output, 0, SEEK_END);
    ssize_t length =
        pread(zygote->output, text, sizeof text - 1, MAX(size - (off_t)sizeof text + 1, 0));
    text[MAX(length, 0)] = '\0';
    char *rest = text;
    for (const char *line; (line = strsep(&rest, "\n"));)
        if (*line)
            log_warn("Python: %s", line);
}

static void give_up_for_now(struct zygote *zygote, const struct error *why)
{
    log_warn("there is no zygote, so Python cells start slowly: %s", why->message);
    stop(zygote);
    zygote->retry_at_ms = clock_now_ms() + RETRY_AFTER_MS;
}

static bool ensure_ready(struct zygote *zygote)
{
    if (zygote->ready) {
        if (clock_poll(&(struct pollfd){.fd = jail_pidfd(zygote->process), .events = POLLIN}, 1,
                       0) == 0)
            return true;
        log_warn("the zygote has died; starting another");
        stop(zygote);
    }
    if (!zygote->process && clock_now_ms() < zygote->retry_at_ms)
        return false;

    struct error err;
    zygote->ready = (zygote->process || start(zygote, &err) == 0) &&
                    packet_receive_outcome(zygote->socket, NULL,
                                           clock_now_ms() + IMPORT_PATIENCE_MS, &err) == 0;
    log_output(zygote);
    if (!zygote->ready)
        give_up_for_now(zygote, &err);
    return zygote->ready;
}

int zygote_open(struct jail_host *host, const struct zygote_spec *spec, struct zygote **out,
                struct error *err)
{
    struct zygote *zygote = malloc(sizeof *zygote);
    if (!zygote)
        return error_no_memory(err);
    *zygote = (struct zygote){.host = host,
                              .spec = *spec,
                              .mutex = PTHREAD_MUTEX_INITIALIZER,
                              .socket = -1,
                              .output = -1};
    struct error why;
    if (start(zygote, &why) < 0)
        give_up_for_now(zygote, &why);
    *out = zygote;
    return 0;
}

void zygote_close(struct zygote *zygote)
{
    if (zygote)
        stop(zygote);
    free(zygote);
}

/* Returns 1 if the request is on its way, and 0 if there is no zygote. */
static int send_request(struct zygote *zygote, const struct workload *workload,
                        const struct packet_fds *fds, struct error *err)
{
    SCOPED_LOCK(&zygote->mutex);
    if (!ensure_ready(zygote))
        return 0;
    return packet_send(zygote->socket, workload, sizeof *workload, fds, err) < 0 ? -1 : 1;
}

int zygote_fork(struct zygote *zygote, const struct jail *jail, const struct workload *workload,
                const struct packet_fds *kernel, const struct packet_fds *cgroup, pid_t *pid,
                struct error *err)
{
    *pid = 0;
    cleanup_close int answer = -1;
    cleanup_close int theirs = -1;
    if (kernel->count != KERNEL_FD_COUNT)
        return error_set(err, ERROR_INTERNAL, "the guest sent no descriptors for its kernel");
    if (packet_pair(&answer, &theirs, err) < 0)
        return -1;

    struct packet_fds fds = {ZYGOTE_CGROUP_FDS + cgroup->count,
                             {[ZYGOTE_ANSWER] = theirs, [ZYGOTE_PIDFD] = jail_pidfd(jail)}};
    memcpy(fds.fd + ZYGOTE_KERNEL_FDS, kernel->fd, KERNEL_FD_COUNT * sizeof(int));
    memcpy(fds.fd + ZYGOTE_CGROUP_FDS, cgroup->fd, cgroup->count * sizeof(int));
    int sent = send_request(zygote, workload, &fds, err);
    close_fd(&theirs);
    if (sent == 0)
        return 0;

    int64_t deadline = clock_now_ms() + FORK_PATIENCE_MS;
    if (sent > 0 && packet_receive_outcome(answer, NULL, deadline, err) == 0 &&
        packet_receive(answer, pid, sizeof *pid, NULL, deadline, err) == 0)
        return 0;
    if (err->kind == ERROR_TIMEOUT) {
        SCOPED_LOCK(&zygote->mutex);
        stop(zygote);
    }
    return error_wrap(err, "fork a Python kernel");
}
