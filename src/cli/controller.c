/* berth controller */
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/log_sink.h"
#include "base/util.h"
#include "cli/command.h"
#include "cli/daemon.h"
#include "controller/api.h"
#include "controller/front.h"
#include "controller/launch.h"
#include "http/certificate.h"
#include "http/listen.h"
#include "server/state_dir.h"

#define DEFAULT_LISTEN "127.0.0.1:7711"
#define STOP_PATIENCE_MS 10000

struct parts {
    struct controller_backend *backend;
    int child; /* hangs up when the local backend's privileged side has died; or -1 */
    SSL_CTX *certificate;
    struct front *front;
};

static int open_backend(const char *name, const struct settings *settings, struct parts *parts,
                        struct error *err)
{
    if (strcmp(name, "kubernetes") == 0)
        return kubernetes_backend_open(settings, &parts->backend, err);
    struct controller *child;
    if (controller_launch_aloud(settings, state_dir_open_templates(settings, true), &child, err) <
        0)
        return -1;
    parts->child = controller_fd(child);
    return local_backend_open(child, &parts->backend, err);
}

static int open_front(const char *listen, const struct settings *settings, struct parts *parts,
                      struct error *err)
{
    struct http_address address;
    if (daemon_load_certificate(settings, &parts->certificate, err) < 0)
        return -1;
    cleanup_close int listener = http_listen(listen, &address, err);
    if (listener < 0 || (parts->child >= 0 && controller_drop_root(settings, err) < 0) ||
        front_start(settings, parts->backend, take_fd(&listener), parts->certificate, &parts->front,
                    err) < 0)
        return -1;

    if (address.exposed && !parts->certificate)
        log_warn("%s is not loopback, and the token travels in plain HTTP; keep all but the "
                 "replicas out, or set SANDBOX_TLS_CERT_FILE and SANDBOX_TLS_KEY_FILE",
                 listen);
    cleanup_buf struct buf url = {0};
    http_address_url(&address, parts->certificate ? "https" : "http", &url);
    log_line("", "the controller of deployment %s, at revision %s, is listening on %s",
             settings->deployment_id, wire_revision(), buf_text(&url));
    return 0;
}

static int serve(const struct invocation *call, const char *backend, struct parts *parts,
                 struct error *err)
{
    const char *listen = option_value(call, "listen");
    if (open_backend(backend, &call->settings, parts, err) < 0)
        return -1;
    cleanup_close int stop = daemon_watch_signals(err);
    if (stop < 0 || open_front(listen ? listen : DEFAULT_LISTEN, &call->settings, parts, err) < 0)
        return -1;
    log_sink_start();
    daemon_say_ready();

    struct pollfd fds[] = {{.fd = stop, .events = POLLIN}, {.fd = parts->child}};
    if (clock_poll(fds, ARRAY_SIZE(fds), NO_DEADLINE) < 0)
        return error_errno(err, "wait for a signal");
    if (!fds[0].revents)
        return error_set(err, ERROR_LOST, "the privileged process has died, with all its workers");
    daemon_say_stopping(2 * STOP_PATIENCE_MS / 1000);
    return 0;
}

static int run(const struct invocation *call, struct error *err)
{
    const char *backend = option_value(call, "backend");
    if (!backend || (strcmp(backend, "local") != 0 && strcmp(backend, "kubernetes") != 0))
        return command_misuse(call, "--backend must be local or kubernetes");
    if (log_configure(call->settings.log_format, call->settings.log_level, err) < 0)
        return -1;
    settings_warn_unknown(environ);
    if (api_check_token(&call->settings, err) < 0)
        return -1;
    controller_prepare_process();

    struct parts parts = {.child = -1};
    int result = serve(call, backend, &parts, err);
    if (!front_stop(parts.front, clock_now_ms() + STOP_PATIENCE_MS)) {
        /* Jails end with us, and a pod that is still starting will be in the next list. */
        log_warn("stopping with requests unanswered");
        log_sink_flush();
        _exit(result < 0);
    }
    if (parts.backend)
        parts.backend->ops->close(parts.backend);
    certificate_free(&parts.certificate);
    return result;
}

const struct command controller_command = {
    .name = "controller",
    .summary = "Make workers for several replicas",
    .options =
        (const struct cli_option[]){
            {"backend", 0, "NAME", "local for jails on this host, or kubernetes for pods", NULL},
            {"listen", 0, "HOST:PORT", "where to listen (" DEFAULT_LISTEN ")", NULL},
            {0},
        },
    .details = "It needs the SANDBOX_CONTROLLER_TOKEN and SANDBOX_DEPLOYMENT_ID of its replicas.\n"
               "The workers' limits and the TLS files are the settings of `berth serve --help`.\n",
    .run = run,
};
