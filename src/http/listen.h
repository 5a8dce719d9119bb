/* Opening the service's listening socket. */
#pragma once

#include "base/buf.h"

/* `address` is HOST:PORT, [IPV6]:PORT, or a bare port on loopback. Returns the socket, and appends
 * the URL by which this machine reaches it. *exposed says whether other machines may, too. */
int http_listen(const char *address, struct buf *url, bool *exposed, struct error *err);
