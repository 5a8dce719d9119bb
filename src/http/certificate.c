/* Loading a certificate, and reading its names. */
#include "http/certificate.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <stdio.h>
#include <string.h>

#include "base/hex.h"
#include "base/log.h"
#include "base/util.h"

/* For TLS 1.2: only those with forward secrecy and authenticated encryption. */
#define CIPHERS "ECDHE+AESGCM:ECDHE+CHACHA20"

void certificate_free(SSL_CTX **context)
{
    SSL_CTX_free(TAKE(*context));
}

static int refuse_file(const char *file, const char *wanted, struct error *err)
{
    unsigned long first = ERR_get_error();
    const char *reason = ERR_reason_error_string(first);
    ERR_clear_error();
    if (ERR_SYSTEM_ERROR(first))
        return error_set(err, ERROR_INVALID, "cannot read %s: %s", file,
                         strerror(ERR_GET_REASON(first)));
    return error_set(err, ERROR_INVALID, "%s does not hold %s (%s)", file, wanted,
                     reason ? reason : "no reason given");
}

static int load_files(SSL_CTX *context, const char *chain_file, const char *key_file,
                      struct error *err)
{
    /* Or OpenSSL would ask for a passphrase on the terminal. */
    SSL_CTX_set_default_passwd_cb_userdata(context, (void *)"");
    /* The key goes first: a certificate that does not match then drops it, and the check tells. */
    if (SSL_CTX_use_PrivateKey_file(context, key_file, SSL_FILETYPE_PEM) != 1)
        return refuse_file(key_file, "a private key in PEM without a passphrase", err);
    if (SSL_CTX_use_certificate_chain_file(context, chain_file) != 1)
        return refuse_file(chain_file, "a usable certificate in PEM", err);
    if (SSL_CTX_check_private_key(context) != 1)
        return error_set(err, ERROR_INVALID,
                         "the key in %s does not belong to the first certificate in %s", key_file,
                         chain_file);
    if (X509_cmp_current_time(X509_get0_notAfter(SSL_CTX_get0_certificate(context))) < 0)
        log_warn("the certificate in %s has expired, so clients will refuse it", chain_file);
    return 0;
}

int certificate_load(const char *chain_file, const char *key_file, SSL_CTX **out, struct error *err)
{
    cleanup_certificate SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    if (!context || SSL_CTX_set_cipher_list(context, CIPHERS) != 1 ||
        (SSL_CTX_get_min_proto_version(context) < TLS1_2_VERSION &&
         SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) != 1))
        return error_set(err, ERROR_INTERNAL, "OpenSSL cannot provide TLS 1.2");
    /* A client interrupts a call by ending its side of the TCP connection, and then reads on. */
    SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
    if (load_files(context, chain_file, key_file, err) < 0)
        return -1;
    *out = TAKE(context);
    return 0;
}

bool certificate_covers(SSL_CTX *context, const char *address)
{
    return X509_check_ip_asc(SSL_CTX_get0_certificate(context), address, 0) == 1;
}

void certificate_host(SSL_CTX *context, struct buf *out)
{
    GENERAL_NAMES *names =
        X509_get_ext_d2i(SSL_CTX_get0_certificate(context), NID_subject_alt_name, NULL, NULL);
    const char *best = NULL;
    for (int i = 0; i < sk_GENERAL_NAME_num(names); i++) {
        const GENERAL_NAME *name = sk_GENERAL_NAME_value(names, i);
        const char *host =
            name->type == GEN_DNS ? (const char *)ASN1_STRING_get0_data(name->d.dNSName) : NULL;
        if (host && (!best || (*host == '*' && *best != '*')))
            best = host;
    }
    buf_puts(out, best ? best : "");
    GENERAL_NAMES_free(names);
}

void certificate_fingerprint(const X509 *certificate, char out[FINGERPRINT_SIZE])
{
    unsigned char digest[EVP_MAX_MD_SIZE];
    *out = '\0';
    if (certificate && X509_digest(certificate, EVP_sha256(), digest, NULL) == 1)
        hex_encode(out, FINGERPRINT_SIZE, digest);
}
