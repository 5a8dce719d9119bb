/* Asking the host about addresses. Both append struct address. */
#pragma once

#include "base/buf.h"
#include "egress/address.h"

#define RESOLVE_MAX_ADDRESSES 16
#define RESOLVE_MAX_LOOKUPS 1024

/* Looks up a name, and is ERROR_CANCELLED as soon as `cancel_fd` is readable. The lookup itself
 * cannot be stopped, and ends by itself on its own thread. */
int resolve_name(const char *name, int cancel_fd, int64_t deadline_ms, struct buf *out,
                 struct error *err);

/* Those of this host's interfaces, as they are now. */
int resolve_own(struct buf *out, struct error *err);
