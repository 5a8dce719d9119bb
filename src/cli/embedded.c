/* The embedded service. */
#include "cli/embedded.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/packet.h"
#include "base/random.h"
#include "base/util.h"
#include "server/service.h"

#define SOCKET_PREFIX "berth-"
#define LIFELINE_FD 3

static int listen_privately(const char *name, struct error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path + 1, name, strlen(name));
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name));
    cleanup_close int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, SOMAXCONN) < 0)
        return error_errno(err, "listen on a private socket");
    return take_fd(&fd);
}

/* For a single call, a zygote or a spare worker would cost more time than it saves. */
static struct settings for_one_call(const struct settings *given)
{
    struct settings settings = *given;
    settings.zygote = false;
    settings.python_preload = "";
    settings.warm_pool_min = settings.pool_target_idle = settings.burst_idle_ttl_seconds = 0;
    settings.pool_max_allocated = settings.max_concurrent_creates = settings.acquire_queue_max = 1;
    settings.acquire_wait_seconds = MAX(settings.acquire_wait_seconds, 30);
    return settings;
}

static int serve(const struct embedded *embedded, const struct settings *settings,
                 struct service **service, struct error *err)
{
    /* Its own session keeps Ctrl-C away, and it must not hold the command's pipes open. */
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null < 0 || setsid() < 0)
        return error_errno(err, "detach the service");
    const int fds[] = {null, null, STDERR_FILENO, [LIFELINE_FD] = embedded->lifeline};
    if (io_arrange_fds(fds, ARRAY_SIZE(fds), err) < 0 ||
        service_prepare(settings, service, err) < 0)
        return -1;

    struct service_access access = {listen_privately(embedded->socket_name, err), -1, embedded->key,
                                    embedded->key, true};
    if (access.listener < 0 || service_start(*service, &access, err) < 0)
        return -1;
    packet_send_outcome(LIFELINE_FD, NULL, NULL);
    return service_wait(*service, LIFELINE_FD, err);
}

int embedded_start(struct embedded *embedded, const struct settings *settings, struct error *err)
{
    *embedded = (struct embedded){.lifeline = -1, .socket_name = SOCKET_PREFIX};
    cleanup_close int theirs = -1;
    if (random_hex(embedded->socket_name + strlen(SOCKET_PREFIX),
                   sizeof embedded->socket_name - strlen(SOCKET_PREFIX), err) < 0 ||
        key_generate(embedded->key, err) < 0 || packet_pair(&embedded->lifeline, &theirs, err) < 0)
        return -1;

    pid_t pid = fork();
    if (pid == 0) {
        struct service *service = NULL;
        struct settings own = for_one_call(settings);
        embedded->lifeline = theirs;
        if (serve(embedded, &own, &service, err) < 0)
            packet_send_outcome(LIFELINE_FD, err, NULL);
        service_stop(service, 0);
        _exit(0);
    }
    if (pid < 0)
        return error_errno(err, "start a service");
    embedded->pid = pid;
    close_fd(&theirs);
    return packet_receive_outcome(embedded->lifeline, NULL, NO_DEADLINE, err);
}

void embedded_stop(struct embedded *embedded)
{
    if (!embedded->pid)
        return;
    close_fd(&embedded->lifeline);
    TEMP_FAILURE_RETRY(waitpid(embedded->pid, NULL, 0));
    embedded->pid = 0;
}
