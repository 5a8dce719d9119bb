/* The embedded service.
 *
 *     command ---fork---> service ---> keeper, controller, workers
 *             <-lifeline- how its start went
 *
 * A private service stops when the lifeline closes, and a shared one when no command holds it. */
#include "cli/embedded.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/wait.h>

#include "auth/key.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/packet.h"
#include "base/thread.h"
#include "base/util.h"
#include "cli/interrupt.h"
#include "http/listen.h"
#include "server/service.h"

#define LIFELINE_FD 3
#define SCRATCH_FD 4
#define WARNINGS_MAX_BYTES (64 * KIB)
/* For a call whose command has gone, such as a shell that was hung up, to commit. */
#define SHARED_GRACE_MS 5000

/* All that the child needs. */
struct launch {
    struct settings settings;
    bool shared;
    int log;
    const int *scratch;
    char socket_name[HTTP_LOCAL_NAME_SIZE];
    char key[KEY_SIZE];
    struct service *service;
    struct state_dir state;
    int stop;
};

static struct settings adapt_settings(const struct settings *given, const struct embedded *embedded)
{
    struct settings settings = *given;
    /* For a few calls, a zygote or a spare worker would cost more time than it saves. */
    if (!embedded->lasting) {
        settings.zygote = false;
        settings.python_preload = "";
        settings.pool_target_idle = settings.burst_idle_ttl_seconds = 0;
    }
    /* The start would wait for these, and they for the zygote's imports. */
    settings.warm_pool_min = 0;
    settings.acquire_wait_seconds = MAX(settings.acquire_wait_seconds, 30);
    settings.session_reap_enabled = false;
    if (!embedded->shared)
        settings.pool_max_allocated = settings.max_concurrent_creates = settings.acquire_queue_max =
            1;
    return settings;
}

static void *stop_when_unused(void *argument)
{
    const struct launch *launch = argument;
    state_dir_await_no_users(&launch->state);
    eventfd_write(launch->stop, 1);
    return NULL;
}

static int serve(struct launch *launch, int lifeline, struct error *err)
{
    /* Its own session keeps Ctrl-C away, and it must not hold the command's pipes open. */
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null < 0 || setsid() < 0)
        return error_errno(err, "detach the service");
    const struct settings *settings = &launch->settings;
    const int fds[] = {null, null, launch->log, [LIFELINE_FD] = lifeline,
                       [SCRATCH_FD] = launch->scratch ? *launch->scratch : null};
    if (io_arrange_fds(fds, ARRAY_SIZE(fds), err) < 0 ||
        service_prepare(settings, launch->shared, &launch->service, err) < 0 ||
        (launch->shared &&
         state_dir_open(&launch->state, settings, service_user_id(settings), err) < 0))
        return -1;

    struct service_access access = {.listener = http_listen_locally(launch->socket_name, err),
                                    .data_dir = launch->scratch ? SCRATCH_FD : launch->state.data,
                                    .admin_key = launch->key,
                                    .local_key = launch->key,
                                    .pool_from_settings = true};
    if (access.listener < 0 ||
        (launch->shared &&
         state_dir_announce(&launch->state, NULL, launch->socket_name, launch->key, err) < 0) ||
        service_start(launch->service, &access, err) < 0)
        return -1;

    if (launch->shared && (launch->stop = eventfd(0, EFD_CLOEXEC)) < 0)
        return error_errno(err, "watch the service's users");
    if (launch->shared && thread_start(NULL, stop_when_unused, launch, err) < 0)
        return -1;
    packet_send_outcome(LIFELINE_FD, NULL, NULL);
    return service_wait(launch->service, launch->stop, err);
}

static int start(struct embedded *embedded, const struct settings *settings, int log,
                 struct service_address *address, struct error *err)
{
    struct launch launch = {.settings = adapt_settings(settings, embedded),
                            .shared = embedded->shared,
                            .log = log,
                            .scratch = embedded->scratch,
                            .state = STATE_DIR_NONE,
                            .stop = LIFELINE_FD};
    cleanup_close int theirs = -1;
    if (http_local_name(launch.socket_name, err) < 0 || key_generate(launch.key, err) < 0 ||
        packet_pair(&embedded->lifeline, &theirs, err) < 0)
        return -1;

    pid_t pid = fork();
    if (pid == 0) {
        interrupt_forget();
        if (serve(&launch, theirs, err) < 0)
            packet_send_outcome(LIFELINE_FD, err, NULL);
        service_stop(launch.service, launch.shared ? SHARED_GRACE_MS : 0);
        _exit(0);
    }
    if (pid < 0)
        return error_errno(err, "start a service");
    embedded->pid = pid;
    close_fd(&theirs);
    if (packet_receive_outcome(embedded->lifeline, NULL, NO_DEADLINE, err) < 0)
        return -1;
    buf_puts(&address->socket_name, launch.socket_name);
    buf_puts(&address->key, launch.key);
    return 0;
}

int embedded_start_private(struct embedded *embedded, const struct settings *settings,
                           struct service_address *address, struct error *err)
{
    return start(embedded, settings, STDERR_FILENO, address, err);
}

static void show_log(int log)
{
    struct error ignored;
    cleanup_buf struct buf text = {0};
    if (lseek(log, 0, SEEK_SET) == 0 && io_read_all(log, WARNINGS_MAX_BYTES, &text, &ignored) == 0)
        io_write_all(STDERR_FILENO, text.data, text.length, &ignored);
}

int embedded_start_shared(struct embedded *embedded, const struct settings *settings,
                          bool show_warnings, struct service_address *address, struct error *err)
{
    cleanup_close int log = -1;
    int found = state_dir_begin_start(settings, address, &log, err);
    if (found)
        return found < 0 ? -1 : 0;
    embedded->shared = true;
    int result = start(embedded, settings, log, address, err);
    state_dir_end_start(address);
    if (result == 0 && show_warnings)
        show_log(log);
    if (result == 0 || err->kind != ERROR_CONFLICT)
        return result;

    /* `berth serve` was starting too, and came first. */
    struct error ignored;
    embedded_leave(embedded, address);
    return state_dir_find_service(settings, address, &ignored) > 0 ? 0 : -1;
}

void embedded_leave(struct embedded *embedded, struct service_address *address)
{
    bool never_started = !address->key.length;
    bool has_ended = service_address_release(address);
    if (!embedded->pid)
        return;
    close_fd(&embedded->lifeline);
    bool is_ending = !embedded->shared || has_ended || never_started;
    TEMP_FAILURE_RETRY(waitpid(embedded->pid, NULL, is_ending ? 0 : WNOHANG));
    embedded->pid = 0;
}
