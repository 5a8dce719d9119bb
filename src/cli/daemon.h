/* What the commands that listen have in common. */
#pragma once

#include <openssl/types.h>

#include "base/settings.h"

/* Blocks the signals that ask for a stop, and returns a descriptor that is readable after one. */
int daemon_watch_signals(struct error *err);

/* Leaves *out alone if the settings name no certificate. */
int daemon_load_certificate(const struct settings *settings, SSL_CTX **out, struct error *err);

/* These tell systemd, if it started us and listens. The second asks for time to stop in. */
void daemon_say_ready(void);
void daemon_say_stopping(int64_t seconds);
