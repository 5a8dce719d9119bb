/* The HTTP API of `berth controller`, in front of a backend. */
#pragma once

#include <openssl/types.h>

#include "controller/backend.h"

struct front;

/* Takes `listener`, also on failure, and borrows the rest. With a `certificate` it speaks TLS. */
int front_start(const struct settings *settings, struct controller_backend *backend, int listener,
                SSL_CTX *certificate, struct front **out, struct error *err);

/* Ends the channels that it carries, and waits for other requests. Returns false, with nothing
 * freed, if some still run at the deadline. Accepts NULL. */
bool front_stop(struct front *front, int64_t deadline_ms);
