/* Stop signals, and the certificate. */
#include "cli/daemon.h"

#include <signal.h>
#include <sys/signalfd.h>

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
