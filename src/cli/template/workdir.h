/* An image's WORKDIR. Uploads, listings and every tool work in the home folder, so code must too.
 * The WORKDIR's files therefore move there, and a jail shows the home folder in both places. */
#pragma once

#include "cli/template/layer.h"

/* For the confined unpacker, after the last layer. Makes the report's "workdir" a path that is free
 * of links, or "" with a note if the system needs that folder. */
int workdir_settle(struct layering *all, json_t *report, struct error *err);
