/* From the arguments of `berth run` to the body of POST /v1/run. */
#pragma once

#include "base/json.h"
#include "cli/command.h"

/* Fills the empty object `body`. */
int run_body_from_arguments(const struct invocation *call, json_t *body, struct error *err);
