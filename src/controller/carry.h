/* Carrying a channel's bytes between two connections. */
#pragma once

#include "http/client.h"

struct carry_end {
    int socket;
    struct http_client *tunnel; /* if not NULL, the bytes go through it, and `socket` is its own */
};

/* Returns when either end has closed or failed, or `stop_fd` (or -1) is readable. Neither way waits
 * for the other. */
void carry(const struct carry_end ends[2], int stop_fd);
