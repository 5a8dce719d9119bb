/* What a refused caller is told: the bound that it met, and the setting that moves it. */
#include <inttypes.h>

#include "pool/driver.h"

#define WAITED "within %" PRId64 " s (SANDBOX_ACQUIRE_WAIT_SECONDS)"

int refusal_explain(const struct pool *pool, enum obstacle obstacle, struct error *err)
{
    const struct pool_policy *policy = &pool->machine.policy;
    switch (obstacle) {
    case OBSTACLE_STARTING:
        return error_set(err, ERROR_BUSY,
                         "no worker was ready " WAITED "; try again, or raise "
                         "SANDBOX_WARM_POOL_MIN or SANDBOX_MAX_CONCURRENT_CREATES",
                         policy->acquire_wait_seconds);
    case OBSTACLE_CEILING:
        return error_set(err, ERROR_BUSY,
                         "no worker came free " WAITED " and the pool is at its ceiling of %" PRId64
                         "; try again, or raise SANDBOX_POOL_MAX_ALLOCATED",
                         policy->acquire_wait_seconds, policy->pool_max_allocated);
    case OBSTACLE_MEMBER_CAP:
        return error_set(err, ERROR_BUSY,
                         "this member is at its cap of %" PRId64
                         " calls at a time, and its turn did not come " WAITED
                         "; send fewer at once, or raise SANDBOX_MAX_CONCURRENT_PER_MEMBER",
                         policy->max_concurrent_per_member, policy->acquire_wait_seconds);
    case OBSTACLE_HOLD_LIMIT:
        return error_set(err, ERROR_BUSY,
                         "the last %d workers are kept for calls; end a running sandbox, or raise "
                         "SANDBOX_POOL_MAX_ALLOCATED",
                         POOL_KEPT_FOR_CALLS);
    case OBSTACLE_QUEUE_FULL:
        return error_set(err, ERROR_BUSY,
                         "the queue for workers is at its limit of %" PRId64
                         " (SANDBOX_ACQUIRE_QUEUE_MAX), or what is left is kept for other members; "
                         "try again, or raise that or SANDBOX_POOL_MAX_ALLOCATED",
                         policy->acquire_queue_max);
    case OBSTACLE_CREATES_FAILING:
        return error_set(err, ERROR_UNAVAILABLE, "cannot create a worker: %s",
                         pool->create_error.message[0] ? pool->create_error.message
                                                       : "the controller does not answer");
    case OBSTACLE_NO_INVENTORY:
        return error_set(err, ERROR_UNAVAILABLE, "the controller cannot list its workers: %s",
                         pool->list_error.message[0] ? pool->list_error.message
                                                     : "it has not answered yet");
    case OBSTACLE_NO_COORDINATION:
        return error_set(err, ERROR_UNAVAILABLE,
                         "this call's place in the queue was lost, because this replica stood "
                         "still for SANDBOX_REPLICA_TTL_SECONDS, or Valkey was out of reach "
                         "or lost the pool's state; try again");
    default:
        return error_set(err, ERROR_UNAVAILABLE, "the service is shutting down; try again later");
    }
}
