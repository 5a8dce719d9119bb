/* berth serve */
#include <signal.h>
#include <sys/signalfd.h>

#include "auth/key.h"
#include "base/log.h"
#include "base/util.h"
#include "cli/command.h"
#include "http/listen.h"
#include "server/service.h"
#include "server/state_dir.h"

#define SHUTDOWN_GRACE_MS 5000

static int watch_stop_signals(struct error *err)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGINT);
    sigaddset(&stop, SIGTERM);
    /* A blocked signal is delivered even if ignored, which would defeat nohup. */
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&stop, SIGHUP);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    int fd = signalfd(-1, &stop, SFD_CLOEXEC);
    return fd < 0 ? error_errno(err, "watch for signals") : fd;
}

static int find_admin_key(const struct settings *settings, const struct state_dir *state,
                          struct buf *key, struct error *err)
{
    if (!*settings->api_key)
        return state_dir_key(state, key, err);
    buf_puts(key, settings->api_key);
    return key_check_form(buf_text(key), err) < 0 ? error_wrap(err, "SANDBOX_API_KEY") : 0;
}

static void greet(const struct settings *settings, const struct state_dir *state, const char *url,
                  const char *key)
{
    log_info("listening on %s", url);
    if (*settings->api_key)
        return;
    /* A log is kept, and read by more people than a terminal is. */
    if (isatty(STDERR_FILENO))
        log_info("the admin key is %s", key);
    else
        log_info("the admin key is in %s/key", state->path.data);
}

static int serve(struct service *service, struct state_dir *state, const struct settings *settings,
                 struct error *err)
{
    cleanup_buf struct buf admin_key = {0};
    cleanup_buf struct buf url = {0};
    char local_key[KEY_SIZE];
    bool exposed;
    cleanup_close int stop = watch_stop_signals(err);
    if (stop < 0 || state_dir_open(state, settings, service_user_id(settings), err) < 0 ||
        find_admin_key(settings, state, &admin_key, err) < 0 || key_generate(local_key, err) < 0)
        return -1;
    cleanup_close int listener = http_listen(settings->listen, &url, &exposed, err);
    if (listener < 0 || state_dir_announce(state, url.data, NULL, local_key, err) < 0)
        return -1;
    if (exposed)
        log_warn("%s is not loopback, and keys travel in plain HTTP; put a TLS proxy in front",
                 settings->listen);

    struct service_access access = {take_fd(&listener), state->data, admin_key.data, local_key,
                                    false};
    if (service_start(service, &access, err) < 0)
        return -1;
    greet(settings, state, url.data, admin_key.data);
    return service_wait(service, stop, err);
}

static int run(const struct invocation *call, struct error *err)
{
    settings_warn_unknown(environ);
    struct service *service;
    if (service_prepare(&call->settings, &service, err) < 0)
        return -1;
    struct state_dir state = STATE_DIR_NONE;
    int result = serve(service, &state, &call->settings, err);
    service_stop(service, SHUTDOWN_GRACE_MS);
    state_dir_close(&state);
    return result;
}

const struct command serve_command = {
    .name = "serve",
    .summary = "Run the service",
    .options =
        (const struct cli_option[]){
            {"listen", 0, "HOST:PORT", "where to listen (127.0.0.1:7710)", "SANDBOX_LISTEN"},
            {0},
        },
    .details = "Settings come from the environment. Sizes take K, M or G, in powers of 1024.\n",
    .lists_settings = true,
    .run = run,
};
