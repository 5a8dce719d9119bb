/* What has been installed in a sandbox, as a layer for a template: a tar archive in the OCI image
 * specification's form, made from the last commit. Nothing is unpacked here, and whoever unpacks it
 * must distrust it as they would the sandbox. */
#pragma once

#include "sandbox/sandboxes.h"

/* `sink` gets `begin`, with a size of -1, and then `write`. Only for Berth's own sandboxes.
 * `prefix` is "", or a folder such as a virtual environment, whose bin and lib are taken too. */
int sandbox_export(struct sandboxes *all, const char *id, const char *prefix,
                   const struct file_sink *sink, struct error *err);
