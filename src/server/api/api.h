/* The native HTTP API. docs/api.md is its manual, and openapi.json its description. */
#pragma once

#include "auth/key.h"
#include "base/settings.h"
#include "http/server.h"
#include "pool/pool.h"

/* The context of every route. Read-only while the server runs. */
struct api {
    const struct settings *settings;
    struct pool *pool;
    struct key_digest admin_key;
    struct key_digest local_key; /* for commands on this machine; lasts as long as the process */
};

struct http_config api_http_config(struct api *api);

http_handler api_run;
http_handler api_pool_status;
http_handler api_get_policy;
http_handler api_put_policy;
http_handler api_metrics;
http_handler api_ready;
