/* Hiding what is not world-readable in /usr, for a service run by an ordinary user.
 *
 * Its jails have that user's host id, so the kernel would show them whatever the user owns or may
 * read through a group. A service started as root needs none of this; see rootfs.c. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* Works in the stage. With `layered` it puts whiteouts in the skeleton, and otherwise it mounts
 * over each such file and folder. */
int mask_private_files(bool layered, struct error *err);
