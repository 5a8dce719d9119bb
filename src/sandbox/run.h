/* A one-off run: a fresh sandbox for one call. */
#pragma once

#include "pool/pool.h"
#include "sandbox/execute.h"

/* Takes a lease, runs the request and releases the worker. The caller owns *reply. */
int sandbox_run_once(struct pool *pool, const struct settings *settings,
                     const struct run_request *request, const struct caller *caller, json_t **reply,
                     struct error *err);
