/* The service's end of a connection to a server in a sandbox. Every wait also ends, with
 * ERROR_CANCELLED, when the client goes away. */
#pragma once

#include "server/e2b/ports/headers.h"

/* Passes the request on and its reply back. A closed port is ERROR_NOT_FOUND. *begun tells whether
 * the client has been sent any of the reply. */
int link_relay(const struct port_request *request, struct wire_channel *channel, bool *begun,
               struct error *err);
