/* berth serve */
#include <stdio.h>

#include "auth/key.h"
#include "base/log.h"
#include "base/log_sink.h"
#include "base/util.h"
#include "cli/command.h"
#include "cli/daemon.h"
#include "http/certificate.h"
#include "http/listen.h"
#include "sandbox/sandboxes.h"
#include "server/service.h"
#include "server/state_dir.h"

#define STOP_MARGIN_SECONDS 20

static int find_admin_key(const struct settings *settings, const struct state_dir *state,
                          struct buf *key, struct error *err)
{
    if (!*settings->api_key)
        return state_dir_key(state, key, err);
    buf_puts(key, settings->api_key);
    return key_check_form(buf_text(key), err) < 0 ? error_wrap(err, "SANDBOX_API_KEY") : 0;
}

/* How the service is reached. */
struct entrance {
    SSL_CTX *certificate; /* or NULL */
    struct http_address address;
    struct buf url; /* for clients */
};

static const char *scheme_of(const struct entrance *entrance)
{
    return entrance->certificate ? "https" : "http";
}

/* A client checks the name in its URL against the certificate, so the bound address may not do. */
static void choose_url(struct entrance *entrance)
{
    cleanup_buf struct buf name = {0};
    if (entrance->certificate && !certificate_covers(entrance->certificate, entrance->address.host))
        certificate_host(entrance->certificate, &name);
    bool wildcard = *buf_text(&name) == '*';
    if (name.length)
        buf_printf(&entrance->url, "https://%s%s:%s", wildcard ? "api" : "", name.data + wildcard,
                   entrance->address.port);
    else
        http_address_url(&entrance->address, scheme_of(entrance), &entrance->url);
}

static void greet(const struct settings *settings, const struct state_dir *state,
                  const struct entrance *entrance, const char *key)
{
    /* A log is kept, and read by more people than a terminal is. */
    bool show_key = !*settings->api_key && !log_is_json() && isatty(STDERR_FILENO);
    const char *url = buf_text(&entrance->url);
    cleanup_buf struct buf bound = {0};
    http_address_url(&entrance->address, scheme_of(entrance), &bound);
    log_line("", "listening on %s", buf_text(&bound));
    if (show_key)
        log_line("", "the admin key is %s", key);
    else if (!*settings->api_key)
        log_info("the admin key is in %s/key", state->path.data);

    struct error ignored;
    if (log_is_json() || !log_keeps(LEVEL_INFO) || sandboxes_are_native(settings, &ignored) <= 0)
        return;
    /* Without the log's prefix, so that they can be pasted. */
    log_info("a program written for E2B needs these:");
    fprintf(stderr, "    export E2B_API_URL=%s\n    export E2B_SANDBOX_URL=%s\n", url, url);
    if (show_key)
        fprintf(stderr, "    export E2B_API_KEY=%s\n", key);
    else if (*settings->api_key)
        fputs("    export E2B_API_KEY=\"$SANDBOX_API_KEY\"\n", stderr);
    else
        fprintf(stderr, "    export E2B_API_KEY=\"$(cat '%s/key')\"\n", state->path.data);
}

/* With TLS, commands on this machine get a socket of their own: the certificate need not name an
 * address that they can reach. */
static int open_entrance(const struct settings *settings, const struct state_dir *state,
                         struct entrance *entrance, struct service_access *access,
                         struct error *err)
{
    if (daemon_load_certificate(settings, &entrance->certificate, err) < 0)
        return -1;
    bool tls = entrance->certificate != NULL;
    char name[HTTP_LOCAL_NAME_SIZE];
    cleanup_close int local = -1;
    cleanup_close int listener = http_listen(settings->listen, &entrance->address, err);
    if (listener < 0 ||
        (tls && (http_local_name(name, err) < 0 || (local = http_listen_locally(name, err)) < 0)))
        return -1;
    choose_url(entrance);
    if (buf_check(&entrance->url, err) < 0 ||
        state_dir_announce(state, entrance->url.data, tls ? name : NULL, access->local_key, err) <
            0)
        return -1;
    if (entrance->address.exposed && !tls)
        log_warn("%s is not loopback, and keys travel in plain HTTP; set SANDBOX_TLS_CERT_FILE and "
                 "SANDBOX_TLS_KEY_FILE, or put a TLS proxy in front",
                 settings->listen);

    access->certificate = entrance->certificate;
    access->listener = take_fd(tls ? &local : &listener);
    access->tls_listener = take_fd(&listener);
    return 0;
}

static int serve(struct service *service, struct state_dir *state, struct entrance *entrance,
                 const struct settings *settings, struct error *err)
{
    cleanup_buf struct buf admin_key = {0};
    char local_key[KEY_SIZE];
    cleanup_close int stop = daemon_watch_signals(err);
    if (stop < 0 || state_dir_open(state, settings, service_user_id(settings), err) < 0 ||
        find_admin_key(settings, state, &admin_key, err) < 0 || key_generate(local_key, err) < 0)
        return -1;
    struct service_access access = {
        .data_dir = state->data, .admin_key = admin_key.data, .local_key = local_key};
    if (open_entrance(settings, state, entrance, &access, err) < 0)
        return -1;
    cleanup_buf struct buf bound = {0};
    http_address_url(&entrance->address, scheme_of(entrance), &bound);
    access.url = buf_text(&bound);
    if (service_start(service, &access, err) < 0)
        return -1;
    greet(settings, state, entrance, admin_key.data);
    log_sink_start();
    daemon_say_ready();
    int result = service_wait(service, stop, err);
    /* Calls get the drain, then as long again once they are interrupted, and then turns commit. */
    daemon_say_stopping(2 * (settings->drain_seconds + settings->checkpoint_timeout_seconds) +
                        STOP_MARGIN_SECONDS);
    return result;
}

/* A refusal tells the operator to add an --allow, which must not take the place of the others. */
static int join_allowed(const struct invocation *call, struct buf *list, struct error *err)
{
    size_t cursor = 0;
    for (const char *more; (more = option_next(call, "allow", &cursor));)
        buf_printf(list, "%s,", more);
    return buf_check(list, err);
}

static int run(const struct invocation *call, struct error *err)
{
    struct settings settings = call->settings;
    cleanup_buf struct buf allowed = {0};
    if (log_configure(settings.log_format, settings.log_level, err) < 0 ||
        join_allowed(call, &allowed, err) < 0)
        return -1;
    settings.allow = allowed.length ? allowed.data : settings.allow;
    settings_warn_unknown(environ);
    struct service *service;
    if (service_prepare(&settings, true, &service, err) < 0)
        return -1;
    struct state_dir state = STATE_DIR_NONE;
    struct entrance entrance = {0};
    int result = serve(service, &state, &entrance, &settings, err);
    service_stop(service, settings.drain_seconds * 1000);
    certificate_free(&entrance.certificate);
    buf_free(&entrance.url);
    state_dir_close(&state);
    return result;
}

const struct command serve_command = {
    .name = "serve",
    .summary = "Run the service",
    .options =
        (const struct cli_option[]){
            {"listen", 0, "HOST:PORT", "where to listen (127.0.0.1:7710)", "SANDBOX_LISTEN"},
            {"allow", 0, "LIST", "what sandboxes may reach, such as pypi,npm,example.org",
             "SANDBOX_ALLOW"},
            {0},
        },
    .details = "Settings come from the environment. Sizes take K, M or G, in powers of 1024.\n",
    .lists_settings = true,
    .run = run,
};
