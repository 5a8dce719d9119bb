/* The reply to Start and Connect. */
#pragma once

#include "server/e2b/rpc.h"

/* Gives the guest the order, and the client the process's events until its end. */
int process_relay_events(struct rpc *rpc, json_t *order, struct error *err);
