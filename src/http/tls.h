/* TLS in front of the server, with a thread for each connection.
 *
 *     client <-- TLS --> thread <-- socket pair --> server
 *
 * So the server and its handlers always have a plain socket, which shows a half-close or a
 * disconnect as the client made it. libmicrohttpd's own TLS hides both once it has upgraded. */
#pragma once

#include <openssl/types.h>
#include <sys/socket.h>

#include "base/error.h"

struct tls_front;

struct tls_config {
    SSL_CTX *certificate; /* borrowed */
    unsigned max_connections;
    /* Takes the server's end of a connection whose handshake is done. Called on any thread. */
    void (*on_connection)(void *context, int socket, const struct sockaddr *client, socklen_t size);
    void *context;
};

/* Takes `listener`, also on failure. With -1 and an empty `config`, the front only dials. */
int tls_front_start(int listener, const struct tls_config *config, struct tls_front **out,
                    struct error *err);
/* The other way round: takes a connected socket, also on failure, and returns a plain one that is
 * carried over it. The peer must show the very certificate that has this fingerprint. */
int tls_front_dial(struct tls_front *front, int socket, const char *fingerprint, struct error *err);
/* Gives what the server has written a moment to go out, and ends every connection. Accepts NULL. */
void tls_front_stop(struct tls_front *front);
