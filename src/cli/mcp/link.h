/* The relay's hold on a service, which may go away and come back. */
#pragma once

#include "cli/connection.h"

struct link {
    const struct settings *settings;
    struct connection connection;
    bool open;
    bool standalone; /* the service is somebody's `berth serve` */
};

bool link_is_up(const struct link *link);

/* Finds the service anew, or starts one, so no other thread may be running. ERROR_LOST means that
 * it may yet come back. */
int link_connect(struct link *link, struct error *err);
