/* Taking a worker over, and leaving one. The order is the lease, the record's epoch, the guest:
 * each fences the former owner once more. */
#include "sandbox/takeover.h"

#include "base/util.h"
#include "sandbox/state.h"

static int worker_lost(struct error *err)
{
    return error_set(err, ERROR_LOST, "the worker was lost, with all work since the last commit");
}

/* Returns as sandbox_take_over, but 0 also for a loss. */
static int find_worker(struct native *all, const struct sandbox_record *record,
                       struct native_sandbox **out, struct error *err)
{
    /* An earlier try has the lease, under an id that the record may never have heard of. */
    if ((*out = sandbox_take_kept(all, record->id)) && !native_is_lost(&(*out)->base))
        return 1;
    sandbox_let_go(out);

    /* It may have died between its commit and the parking. */
    if (record->parked && pool_is_leased(all->pool, (uint64_t)record->parked))
        pool_revoke(all->pool, (uint64_t)record->parked);
    if (!record->lease)
        return 0;
    cleanup_lease struct lease *lease = NULL;
    if (pool_take_over(all->pool, (uint64_t)record->lease, &lease, err) < 0)
        return err->kind == ERROR_GONE ? 0 : -1;
    return sandbox_enlist(all, record, &lease, out, err) < 0 ? -1 : 1;
}

int sandbox_take_over(struct sandboxes *provider, const char *id, struct sandbox **out,
                      struct error *err)
{
    if (provider->provider != &native_provider)
        return worker_lost(err);
    struct native *all = native_of(provider);
    struct sandbox_record record;
    if (records_sandbox_get(all->records, id, &record, NULL, err) < 0)
        return err->kind == ERROR_NOT_FOUND ? 0 : -1;
    cleanup_sandbox struct native_sandbox *sandbox = NULL;
    int found = find_worker(all, &record, &sandbox, err);
    if (found <= 0)
        return found == 0 && record.unsaved ? worker_lost(err) : found;

    record.lease = (int64_t)lease_id(sandbox->lease);
    if (records_sandbox_claim(all->records, &record, err) < 0) {
        sandbox_keep(&(struct sandbox *){&TAKE(sandbox)->base});
        err->kind = ERROR_UNAVAILABLE;
        return -1;
    }
    pthread_mutex_lock(&all->mutex);
    sandbox->record = record;
    pthread_mutex_unlock(&all->mutex);
    if (sandbox_attach(sandbox, true, err) == 0) {
        *out = &TAKE(sandbox)->base;
        return 1;
    }
    /* The guest may only have missed the end of a commit, which then holds everything. */
    records_sandbox_unclaim(all->records, &record, err);
    return record.unsaved ? worker_lost(err) : 0;
}

void sandbox_entrust(struct sandbox *handle)
{
    if (handle->provider == &native_provider)
        pool_entrust(native_sandbox_of(handle)->lease);
}

void sandbox_disown(struct sandboxes *provider, const char *id)
{
    if (provider->provider == &native_provider)
        sandboxes_cut_off(native_of(provider), id, WORKER_GOES_ON);
}
