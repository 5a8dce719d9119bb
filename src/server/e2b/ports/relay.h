/* One request to a sandbox's server, and its reply to the client. */
#pragma once

#include "server/e2b/ports/headers.h"

/* A closed port is ERROR_NOT_FOUND. *begun says whether the client has had a part of a reply. */
int relay_request(const struct port_request *request, struct wire_channel *channel, bool *begun,
                  struct error *err);
