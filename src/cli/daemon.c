/* Stop signals, the certificate, and word to systemd. */
#include "cli/daemon.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/log.h"
#include "base/util.h"
#include "http/certificate.h"

int daemon_watch_signals(struct error *err)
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

int daemon_load_certificate(const struct settings *settings, SSL_CTX **out, struct error *err)
{
    if (!*settings->tls_cert_file && !*settings->tls_key_file)
        return 0;
    if (!*settings->tls_cert_file || !*settings->tls_key_file)
        return error_set(err, ERROR_INVALID,
                         "set both SANDBOX_TLS_CERT_FILE and SANDBOX_TLS_KEY_FILE, or neither");
    if (certificate_load(settings->tls_cert_file, settings->tls_key_file, out, err) < 0)
        return error_wrap(err, "SANDBOX_TLS_CERT_FILE and SANDBOX_TLS_KEY_FILE");
    return 0;
}

static void notify(const char *message)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = path ? strlen(path) : 0;
    if (!length || length >= sizeof address.sun_path)
        return;
    memcpy(address.sun_path, path, length + 1);
    if (*path == '@')
        address.sun_path[0] = '\0';
    cleanup_close int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || sendto(fd, message, strlen(message), 0, (struct sockaddr *)&address,
                         (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length)) < 0)
        log_warn("NOTIFY_SOCKET cannot be reached: %s", strerrordesc_np(errno));
}

void daemon_say_ready(void)
{
    notify("READY=1");
}

void daemon_say_stopping(int64_t seconds)
{
    char message[64];
    snprintf(message, sizeof message, "STOPPING=1\nEXTEND_TIMEOUT_USEC=%lld",
             (long long)seconds * 1000000);
    notify(message);
}
