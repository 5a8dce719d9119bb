/* Making what an unpacker has left into a layer, as template/template.h describes one. This trusts
 * nothing in the tree and follows no link. No process may still be writing there. */
#pragma once

#include "base/json.h"

/* `first_id` is the host id that was the unpacker's root, or 0 if the files are ours already. Sets
 * "bytes" and "files" in `report`. */
int seal_layer(int layer, uid_t first_id, json_t *report, struct error *err);
