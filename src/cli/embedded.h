/* A service that a command starts when none is running. It is a child process that listens on a
 * private socket. Start one only while the process has no other thread. */
#pragma once

#include "server/state_dir.h"

/* Zero-initialise it. */
struct embedded {
    pid_t pid; /* 0 unless this command started one */
    int lifeline;
    bool shared;
    const int *scratch; /* may be set before a private start: a folder for its sessions */
    bool lasting;       /* may be set before a start: it is worth a zygote and a spare worker */
};

/* One that keeps nothing, and ends with this command, however that ends. */
int embedded_start_private(struct embedded *embedded, const struct settings *settings,
                           struct service_address *address, struct error *err);

/* One on the state folder, unless another command is quicker. Other commands find and use it, and
 * it ends when the last of them has. */
int embedded_start_shared(struct embedded *embedded, const struct settings *settings,
                          bool show_warnings, struct service_address *address, struct error *err);

/* Lets go of the service at `address`, whoever started it, and waits for it if that ends it. */
void embedded_leave(struct embedded *embedded, struct service_address *address);
