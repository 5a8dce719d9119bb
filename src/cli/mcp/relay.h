/* MCP on standard input and output, relayed to the service. */
#pragma once

#include "base/settings.h"

struct project;

struct relay_config {
    const struct settings *settings;
    const char *session;
    const char *member;      /* or NULL */
    const char *template;    /* or NULL */
    struct project *project; /* or NULL */
};

/* Serves until standard input has ended and all is answered, or until a signal. Returns the exit
 * status, or -1 with an error. */
int relay_run(const struct relay_config *config, struct error *err);
