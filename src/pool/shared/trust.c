/* Whether a state may be believed. One that has gone back, with a stale dump or a failover, would
 * call a worker clean that is in use.
 *
 * Each write was seen by the replica that made it. So when Valkey has restarted, nothing is done
 * until every replica in the state has said that it saw none later. If one did, or one stays
 * silent, the pool begins anew. */
#include "base/util.h"
#include "pool/shared/parts.h"

bool trust_went_back(const struct courier *courier)
{
    const struct shared_notes *seen = &courier->notes, *found = &courier->draft.notes;
    const struct pool_machine *ours = &courier->pool->machine, *theirs = &courier->draft.machine;
    if (!courier->has_seen)
        return false;
    /* A machine's stamps begin above those of the one that it replaces. */
    if (strcmp(ours->prefix, theirs->prefix) != 0)
        return theirs->last_stamp < ours->last_stamp;
    bool restored = strcmp(seen->server, found->server) != 0;
    return courier->discredited || found->version < seen->version ||
           (restored && found->restored_version < seen->version);
}

static size_t count_alive(const struct pool_machine *m, int64_t now_ms)
{
    size_t alive = 0;
    for (size_t i = 0; i < m->replica_count; i++)
        alive += m->replicas[i].deadline > m->time + MAX(now_ms - m->clock, 0);
    return alive;
}

static int judge_newcomer(const struct courier *courier, int64_t now_ms, struct error *err)
{
    size_t alive = count_alive(&courier->draft.machine, now_ms);
    if (alive == POOL_REPLICAS_MAX)
        return error_set(err, ERROR_UNAVAILABLE, "a pool takes at most %d replicas",
                         POOL_REPLICAS_MAX);
    if (!courier->solitary && !courier->draft.notes.solitary)
        return VERDICT_STEP;
    if (alive == 0)
        return VERDICT_REBUILD;
    return error_set(err, ERROR_CONFLICT,
                     "another service uses this deployment's pool in Valkey, and the two have "
                     "different controllers; give both the same SANDBOX_CONTROLLER_URL, or each "
                     "its own SANDBOX_DEPLOYMENT_ID");
}

static void begin_doubt(struct courier *courier, int64_t now_ms)
{
    const struct pool_machine *m = &courier->draft.machine;
    struct shared_notes *notes = &courier->draft.notes;
    memcpy(notes->server, courier->swap.server, sizeof notes->server);
    notes->restored_version = notes->version;
    notes->doubted_at = now_ms;
    notes->witness_count = m->replica_count;
    for (size_t i = 0; i < m->replica_count; i++)
        notes->witnesses[i] = m->replicas[i].id;
}

static bool vouch(struct shared_notes *notes, uint64_t replica)
{
    for (size_t i = 0; i < notes->witness_count; i++) {
        if (notes->witnesses[i] == replica) {
            notes->witnesses[i] = notes->witnesses[--notes->witness_count];
            return true;
        }
    }
    return false;
}

int trust_judge(struct courier *courier, int64_t now_ms, struct error *err)
{
    const struct pool_machine *m = &courier->draft.machine;
    struct shared_notes *notes = &courier->draft.notes;
    if (courier->discredited)
        return VERDICT_REBUILD;
    if (machine_find_replica(m, courier->id) == m->replica_count) {
        int verdict = judge_newcomer(courier, now_ms, err);
        if (verdict != VERDICT_STEP)
            return verdict;
    }

    bool restarted = strcmp(notes->server, courier->swap.server) != 0;
    if (restarted && m->replica_count == 0)
        return VERDICT_REBUILD;
    if (restarted)
        begin_doubt(courier, now_ms);
    if (vouch(notes, courier->id) || restarted)
        return VERDICT_VOUCH;
    if (notes->witness_count == 0)
        return VERDICT_STEP;
    if (llabs(now_ms - notes->doubted_at) >= m->terms.replica_ttl_ms)
        return VERDICT_REBUILD;
    return error_set(err, ERROR_UNAVAILABLE,
                     "Valkey has restarted, and not every replica has confirmed the pool's state "
                     "yet; try again soon");
}
