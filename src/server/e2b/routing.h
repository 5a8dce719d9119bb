/* The sandbox and port that a request names, by its headers or as PORT-ID.DOMAIN. Pure. */
#pragma once

#include "sandbox/native.h"

#define E2B_DAEMON_PORT 49983
#define E2B_INTERPRETER_PORT 49999

struct e2b_target {
    bool named;
    bool by_host;
    char id[SANDBOX_ID_SIZE]; /* "" if it cannot be one of ours */
    int port;                 /* 0 if it is not a port */
};

/* From the values of Host, E2b-Sandbox-Id and E2b-Sandbox-Port, each of which may be NULL. */
struct e2b_target e2b_target_parse(const char *host, const char *id, const char *port);
