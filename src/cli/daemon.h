/* What the commands that listen have in common. */
#pragma once

#include <openssl/types.h>

#include "base/settings.h"

/* Blocks the signals that ask for a stop, and returns a descriptor that is readable after one. */
int daemon_watch_signals(struct error *err);

/* Leaves *out alone if the settings name no certificate. */
int daemon_load_certificate(const struct settings *settings, SSL_CTX **out, struct error *err);
