/* The service's certificate and private key. */
#pragma once

#include <openssl/types.h>

#include "base/buf.h"

/* Reads and checks the two PEM files, and makes a context for TLS 1.2 and later. */
int certificate_load(const char *chain_file, const char *key_file, SSL_CTX **out,
                     struct error *err);
/* Accepts a pointer to NULL. */
void certificate_free(SSL_CTX **context);
#define cleanup_certificate __attribute__((cleanup(certificate_free)))

/* The SHA-256 of a certificate, in hex; "" for NULL. */
#define FINGERPRINT_SIZE 65
void certificate_fingerprint(const X509 *certificate, char out[FINGERPRINT_SIZE]);

bool certificate_covers(SSL_CTX *context, const char *address);

/* Appends a host name that it is valid for, or nothing. A wildcard comes first, as it is written.
 */
void certificate_host(SSL_CTX *context, struct buf *out);
