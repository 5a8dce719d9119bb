/* A service of a command's own, for when none is running. It is a child process that listens on a
 * private socket, keeps nothing, and ends with the command, however that ends. */
#pragma once

#include <sys/types.h>

#include "auth/key.h"
#include "base/settings.h"

struct embedded {
    pid_t pid; /* 0 if there is none */
    int lifeline;
    char socket_name[sizeof "berth-0123456789abcdef"];
    char key[KEY_SIZE];
};

/* Call it while the process has no threads. */
int embedded_start(struct embedded *embedded, const struct settings *settings, struct error *err);
void embedded_stop(struct embedded *embedded);
