/* The http and https URLs that settings name. No I/O. */
#pragma once

#include "base/buf.h"

/* What follows "http://" or "https://"; NULL for another scheme, or if no host follows. */
const char *url_authority(const char *url);

/* Whether its host is localhost, a name below that or a loopback address, and so is never reached
 * through a proxy. */
bool url_is_loopback(const char *url);

/* Appends it without a last slash, so that a path can follow. */
void url_put_base(struct buf *out, const char *url);
