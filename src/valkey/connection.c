/* One connection: making it, and one command on it. */
#include "valkey/connection.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/util.h"

#ifdef HAVE_HIREDIS_SSL
#include <hiredis/hiredis_ssl.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

/* hiredis's own TLS context checks the certificate, but not that it is this host's. */
static int start_tls(redisContext *connection, const char *host, struct error *err)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *ssl = context && SSL_CTX_set_default_verify_paths(context) ? SSL_new(context) : NULL;
    SSL_CTX_free(context);
    if (!ssl)
        return error_no_memory(err);
    SSL_set_verify(ssl, SSL_VERIFY_PEER, NULL);
    SSL_set_min_proto_version(ssl, TLS1_2_VERSION);
    bool named = X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host) ||
                 (SSL_set1_host(ssl, host) && SSL_set_tlsext_host_name(ssl, host));
    if (named && redisInitiateSSL(connection, ssl) == REDIS_OK)
        return 0;
    long verdict = SSL_get_verify_result(ssl);
    SSL_free(ssl);
    return error_set(err, ERROR_UNAVAILABLE, "TLS failed: %s",
                     verdict == X509_V_OK ? connection->errstr
                                          : X509_verify_cert_error_string(verdict));
}
#else
static int start_tls(redisContext *connection, const char *host, struct error *err)
{
    (void)connection, (void)host;
    return error_set(err, ERROR_UNAVAILABLE, "this build has no TLS for it");
}
#endif

redisReply *valkey_exchange(redisContext *connection, const struct valkey_word *words, size_t count,
                            struct error *err)
{
    cleanup_free const char **data = calloc(count, sizeof *data);
    cleanup_free size_t *lengths = calloc(count, sizeof *lengths);
    if (!data || !lengths) {
        error_format(err, ERROR_UNAVAILABLE, "out of memory");
        return NULL;
    }
    for (size_t i = 0; i < count; i++) {
        data[i] = words[i].length ? words[i].data : "";
        lengths[i] = words[i].length;
    }
    errno = 0;
    redisReply *reply = redisCommandArgv(connection, (int)count, data, lengths);
    if (!reply && errno == EAGAIN)
        error_format(err, ERROR_UNAVAILABLE, "no answer in %d s", VALKEY_TIMEOUT_MS / 1000);
    else if (!reply)
        error_format(err, ERROR_UNAVAILABLE, "%s", connection->errstr);
    return reply;
}

/* Only the refusal's first word is quoted: the rest may repeat the arguments. */
static int insist(redisContext *connection, const struct valkey_word *words, size_t count,
                  const char *what, struct error *err)
{
    cleanup_reply redisReply *reply = valkey_exchange(connection, words, count, err);
    if (!reply)
        return -1;
    if (reply->type != REDIS_REPLY_ERROR)
        return 0;
    return error_set(err, ERROR_UNAVAILABLE, "it refuses the %s in SANDBOX_REDIS_URL (%.*s)", what,
                     (int)strcspn(reply->str, " "), reply->str);
}

static int log_in(redisContext *connection, const struct valkey_address *address, struct error *err)
{
    struct valkey_word auth[3] = {valkey_text("AUTH"), valkey_text(buf_text(&address->user))};
    size_t count = address->user.length ? 3 : 2;
    auth[count - 1] = valkey_text(buf_text(&address->password));
    if ((address->user.length || address->password.length) &&
        insist(connection, auth, count, "user or password", err) < 0)
        return -1;

    char number[16];
    snprintf(number, sizeof number, "%d", address->database);
    struct valkey_word select[] = {valkey_text("SELECT"), valkey_text(number)};
    return address->database ? insist(connection, select, 2, "login or database", err) : 0;
}

static int prepare(redisContext *connection, const struct valkey_address *address,
                   struct timeval timeout, struct error *err)
{
    if (connection->err || redisSetTimeout(connection, timeout) != REDIS_OK)
        return error_set(err, ERROR_UNAVAILABLE, "%s", connection->errstr);
    fcntl(connection->fd, F_SETFD, FD_CLOEXEC);
    if (address->tls && start_tls(connection, buf_text(&address->host), err) < 0)
        return -1;
    return log_in(connection, address, err);
}

int valkey_connect(const struct valkey_address *address, redisContext **out, struct error *err)
{
    struct timeval timeout = {.tv_sec = VALKEY_TIMEOUT_MS / 1000};
    redisContext *connection =
        redisConnectWithTimeout(buf_text(&address->host), address->port, timeout);
    if (!connection)
        return error_no_memory(err);
    if (prepare(connection, address, timeout, err) < 0) {
        redisFree(connection);
        return -1;
    }
    *out = connection;
    return 0;
}
