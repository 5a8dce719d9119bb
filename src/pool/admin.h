/* Watching and tuning a running pool. Any thread may call. The caller owns each JSON result. */
#pragma once

#include "base/json.h"
#include "pool/pool.h"

/* The version and the eight fields. */
int pool_get_policy(struct pool *pool, json_t **out, struct error *err);

/* Saves and publishes the next version, and returns it. `edit` has any of the fields, and may have
 * the "version" it is based on. A stale version is ERROR_CONFLICT, and an unknown or inconsistent
 * field is ERROR_INVALID. After any error the policy is as it was. `old`, unless it is NULL, gets
 * the version that was replaced. */
int pool_edit_policy(struct pool *pool, const json_t *edit, json_t **old, json_t **out,
                     struct error *err);

/* For the caller to free; NULL without memory. It never waits for Valkey, so a shared pool is as
 * this replica last saw it. */
struct report *pool_take_report(struct pool *pool);

/* The body of GET /v1/pool, as docs/pool.md describes it. */
int pool_status(struct pool *pool, json_t **out, struct error *err);

/* Appends the pool's metrics in Prometheus's text format. */
int pool_metrics(struct pool *pool, struct buf *out, struct error *err);

/* ERROR_UNAVAILABLE, with the reason, unless the pool can serve. A busy pool can. */
int pool_check_ready(struct pool *pool, struct error *err);
