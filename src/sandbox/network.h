/* A sandbox's egress. Sessions may call this whatever the provider. */
#pragma once

#include "sandbox/backend.h"

/* A sandbox is opened with no way out. This gives it what the operator allows, within `terms`
 * (egress/policy.h), until it is suspended or closed. A later call replaces the terms, and may run
 * beside other operations. */
int sandbox_let_out(struct sandbox *sandbox, const json_t *terms, struct error *err);
