/* What apt and dpkg need in a skeleton over the host's /usr. */
#pragma once

#include "base/error.h"

/* Does nothing unless the host is Debian or Ubuntu. The sources are the distribution's own, never
 * the host's, whose URLs may hold credentials. */
int apt_prepare(int root, struct error *err);
