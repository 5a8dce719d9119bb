/* The warm pool: hands out clean workers, fairly and within the policy's bounds.
 * Any thread may call. admin.h has its policy and statistics, and machine.h its rules. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/json.h"

struct controller;
struct records;
struct settings;
struct wire_channel;

struct pool;
struct lease;

#define POOL_MEMBER_MAX 128 /* bytes in a member's name */

/* Asks the controller for its inventory and starts filling the pool. Policy edits are kept in
 * `records`, or nowhere if that is NULL. All three are borrowed until pool_close.
 *
 * With SANDBOX_LEASE_BACKEND=redis it joins the deployment's pool, now or once Valkey is up. */
int pool_open(struct controller *controller, const struct settings *settings,
              struct records *records, struct pool **out, struct error *err);

/* Waits until the minimum of workers is ready. Fails with the reason of the first failed create.
 * It waits neither for a shared controller nor for a store that is down. */
int pool_await_warm(struct pool *pool, int64_t deadline_ms, struct error *err);

/* Refuses waiting and new callers with ERROR_UNAVAILABLE. Leases go on, but no worker is built or
 * deleted any more: a released one merely has its channel closed. In a shared pool the other
 * replicas go on, and do this one's work. */
void pool_drain(struct pool *pool);

/* Aborts the channel of every lease, so that its holder soon releases it. */
void pool_abort_leases(struct pool *pool);

/* Every lease must have been released. Accepts NULL. */
void pool_close(struct pool *pool);

struct pool_request {
    const char *member;   /* NULL or empty for none */
    const char *template; /* NULL for the default */
    int cancel_fd;        /* the caller's socket, or -1: POLLRDHUP on it gives up the ticket */
    /* Called at most once, on the caller's thread, if it has to wait. May be NULL. */
    void (*on_queued)(void *context, size_t position);
    void *context;
    bool held; /* for a time to live, so it may not take the workers that are kept for calls */
    /* Until pool_entrust, nobody will take it over, so its worker may be deleted as soon as this
     * replica is dead. */
    bool one_call;
    uint64_t reclaim; /* the id of the lease that parked the worker wanted, or 0 */
};

/* Takes a lease on a worker that has run nothing. ERROR_BUSY names the setting that bound it,
 * ERROR_UNAVAILABLE says why no worker can be made, and ERROR_CANCELLED means the caller left.
 * The worker is of the template as it is now, and an unknown one is ERROR_NOT_FOUND. */
int pool_acquire(struct pool *pool, const struct pool_request *request, struct lease **out,
                 struct error *err);

/* The one release boundary. It does not wait for the reset. Clears the pointer, which may already
 * be NULL. The lease's streams must be closed first. */
void pool_release(struct lease **lease);
#define cleanup_lease __attribute__((cleanup(pool_release)))

/* From now on the lease outlives this replica, for pool_take_over. Call it once another could find
 * the lease's id. */
void pool_entrust(struct lease *lease);

/* Makes a lease ours under a new id, with a channel of a higher fence to the same worker. What its
 * former owner then does with it counts for nothing. ERROR_GONE means that the lease has ended or
 * its worker is lost. After ERROR_UNAVAILABLE the same id may be tried again. */
int pool_take_over(struct pool *pool, uint64_t id, struct lease **out, struct error *err);

/* Lets go like pool_release, but the worker stays leased, as it is, for pool_take_over until the
 * lease expires. Where workers end with their channels, it is pool_release. */
void pool_leave(struct lease **lease);

/* Borrowed until the release. */
struct wire_channel *lease_channel(const struct lease *lease);

/* Positive as an int64_t, and not used again by this pool or, by all odds, any other. */
uint64_t lease_id(const struct lease *lease);

/* The name of its template, never "default". It is "" after a take-over. */
const char *lease_template(const struct lease *lease);
/* Its worker's, as in controller/catalog.h. */
uint64_t lease_revision(const struct lease *lease);

/* As controller_describe_templates. */
int pool_describe_templates(struct pool *pool, const char *name, json_t **out, struct error *err);

/* Whether this is the parked worker that was asked for. If not, it is a clean one. */
bool lease_reclaimed(const struct lease *lease);

/* Ends the lease like pool_release, but keeps its worker as it is until the room is needed, or
 * until the parked workers' memory passes its budget. The least recently used go first. */
void pool_park(struct lease **lease, int64_t memory_bytes);

/* By any replica. While Valkey is out of reach, these two answer from the last state seen. */
bool pool_is_leased(struct pool *pool, uint64_t lease);
bool pool_is_parked(struct pool *pool, uint64_t lease);
/* Ends the lease, if it is still there, whoever holds it. Its worker is deleted. */
void pool_revoke(struct pool *pool, uint64_t lease);
/* Gives up the worker that the lease parked, if it is still there. */
void pool_unpark(struct pool *pool, uint64_t lease);
