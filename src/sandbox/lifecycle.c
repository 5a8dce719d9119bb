/* Opening and suspending a sandbox.
 *
 *     open      kept after a failed commit?  take it up again
 *               else a lease: the parked worker if it is still there, or a clean one and a restore
 *     suspend   commit, then park or release; if the commit fails, keep the lease for a while */
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/util.h"
#include "sandbox/state.h"
#include "sandbox/takeover.h"
#include "wire/messages.h"

bool native_is_lost(struct sandbox *handle)
{
    return !wire_alive(lease_channel(native_sandbox_of(handle)->lease));
}

int sandbox_checked(struct native_sandbox *sandbox, int result, const struct error *err)
{
    if (result < 0 && (err->kind == ERROR_LOST || err->kind == ERROR_TIMEOUT))
        wire_abort(lease_channel(sandbox->lease));
    return result;
}

void native_take_notices(struct sandbox *handle, json_t *notices)
{
    struct native_sandbox *sandbox = native_sandbox_of(handle);
    SCOPED_LOCK(&sandbox->all->mutex);
    json_array_extend(notices, sandbox->notices);
    json_array_clear(sandbox->notices);
}

int sandbox_attach(struct native_sandbox *sandbox, bool resume, struct error *err)
{
    const struct sandbox_record *record = &sandbox->record;
    json_t *request =
        json_pack("{s:s, s:I, s:I, s:b}", "sandbox", record->id, "epoch", (json_int_t)record->epoch,
                  "generation", (json_int_t)record->generation, "resume", resume);
    int64_t deadline = clock_now_ms() + GUEST_SILENCE_MS;
    cleanup_stream struct wire_stream *stream = NULL;
    cleanup_buf struct buf answer = {0};
    if (message_start(lease_channel(sandbox->lease), MESSAGE_ATTACH, request, &stream, deadline,
                      err) < 0)
        return -1;
    return message_expect(stream, MESSAGE_DONE, FRAME_MAX_BYTES, &answer, sandbox->notices,
                          deadline, err);
}

int sandbox_enlist(struct native *all, const struct sandbox_record *record, struct lease **lease,
                   struct native_sandbox **out, struct error *err)
{
    struct native_sandbox *sandbox = malloc(sizeof *sandbox);
    if (!sandbox)
        return error_no_memory(err);
    *sandbox = (struct native_sandbox){
        .base = {&native_provider, sandbox->record.id, sandbox->record.template_name},
        .all = all,
        .record = *record,
        .outlet_mutex = PTHREAD_MUTEX_INITIALIZER,
        .lease = TAKE(*lease),
        .notices = json_array()};
    sandbox->record.lease = (int64_t)lease_id(sandbox->lease);
    SCOPED_LOCK(&all->mutex);
    LIST_INSERT_HEAD(&all->running, sandbox, entry);
    *out = sandbox;
    return 0;
}

void sandbox_let_go(struct native_sandbox **pointer)
{
    struct native_sandbox *sandbox = TAKE(*pointer);
    if (!sandbox)
        return;
    pthread_mutex_lock(&sandbox->all->mutex);
    LIST_REMOVE(sandbox, entry);
    pthread_mutex_unlock(&sandbox->all->mutex);
    sandbox_free(sandbox);
}

void native_close(struct sandbox *handle)
{
    sandbox_let_go(&(struct native_sandbox *){native_sandbox_of(handle)});
}

static int refuse_without_template(const struct sandbox_record *record, struct error *err)
{
    return error_set(
        err, ERROR_CONFLICT,
        "the sandbox runs on the template %s, which has been removed; nothing is lost: "
        "its files can be read, and it resumes once there is a template of that name",
        record->template_name);
}

/* Takes a lease for it, and puts it in the list. */
static int begin(struct native *all, const struct sandbox_record *record, struct opening how,
                 const struct caller *caller, struct native_sandbox **out, struct error *err)
{
    cleanup_lease struct lease *lease = NULL;
    if (how.files_only)
        pool_unpark(all->pool, (uint64_t)record->parked);
    struct pool_request ticket = {.template =
                                      *record->id ? record->template_name : caller->template,
                                  .held = how.held,
                                  .one_call = true,
                                  .reclaim = how.files_only ? 0 : (uint64_t)record->parked};
    if (sandboxes_acquire(all, caller, ticket, &lease, err) < 0)
        return *record->id && err->kind == ERROR_NOT_FOUND ? refuse_without_template(record, err)
                                                           : -1;
    if (sandbox_enlist(all, record, &lease, out, err) < 0)
        return -1;
    (*out)->files_only = how.files_only;
    return 0;
}

static int create(struct native *all, struct opening how, const struct caller *caller,
                  struct sandbox **out, struct error *err)
{
    /* The record comes after the lease, so that a refused caller leaves none. */
    cleanup_sandbox struct native_sandbox *sandbox = NULL;
    struct sandbox_record record = {.parked = 0};
    if (begin(all, &record, how, caller, &sandbox, err) < 0)
        return -1;
    record.lease = sandbox->record.lease;
    snprintf(record.template_name, sizeof record.template_name, "%s",
             lease_template(sandbox->lease));
    if (records_sandbox_create(all->records, caller->owner, all->base.settings->deployment_id,
                               clock_wall_ms(), &record, err) < 0)
        return -1;
    pthread_mutex_lock(&all->mutex);
    sandbox->record = record;
    pthread_mutex_unlock(&all->mutex);

    struct error ignored;
    if (sandbox_attach(sandbox, false, err) < 0) {
        backend_kill(&all->base, record.id, &ignored);
        return -1;
    }
    *out = &TAKE(sandbox)->base;
    return 0;
}

static void tell_what_a_restore_lost(struct native_sandbox *sandbox)
{
    const struct sandbox_record *record = &sandbox->record;
    json_push_text(sandbox->notices,
                   "The sandbox was restored from its snapshot, so /tmp is empty.");
    if (record->processes)
        json_push_text(sandbox->notices, "Its %d background process(es) were lost.",
                       (int)record->processes);
    if (record->unsaved)
        json_push_text(sandbox->notices, "Work that was not committed was lost with its worker.");
    if (record->template != sandbox_revision(sandbox))
        json_push_text(sandbox->notices, "The template has changed since the snapshot was made, so "
                                         "packages may have other versions.");
}

/* Returns 1, or 0 if the parked worker turns out not to match the record. */
static int bring_back(struct native_sandbox *sandbox, const struct buf *manifest, struct error *err)
{
    struct records *records = sandbox->all->records;
    bool was_parked = lease_reclaimed(sandbox->lease);
    if (records_sandbox_claim(records, &sandbox->record, err) < 0)
        return -1;
    if (!was_parked)
        tell_what_a_restore_lost(sandbox);
    if (sandbox_attach(sandbox, was_parked, err) == 0 &&
        (was_parked || sandbox_restore(sandbox, manifest, sandbox->notices, err) == 0))
        return 1;

    struct error ignored;
    records_sandbox_unclaim(records, &sandbox->record, &ignored);
    return was_parked ? 0 : error_wrap(err, "restore the sandbox");
}

/* Returns as bring_back does. A worker that does not match has been discarded. */
static int resume(struct native *all, const char *id, struct opening how,
                  const struct caller *caller, struct sandbox **out, struct error *err)
{
    struct sandbox_record record;
    cleanup_buf struct buf manifest = {0};
    if (records_sandbox_get(all->records, id, &record, &manifest, err) < 0)
        return -1;
    if (!record.generation || strcmp(record.owner, caller->owner) != 0)
        return error_set(err, ERROR_NOT_FOUND, "the sandbox %s has no snapshot", id);
    if (sandboxes_check_template(record.template_name, caller, err) < 0)
        return -1;

    cleanup_sandbox struct native_sandbox *sandbox = NULL;
    int result = begin(all, &record, how, caller, &sandbox, err) < 0
                     ? -1
                     : bring_back(sandbox, &manifest, err);
    if (result > 0)
        *out = &TAKE(sandbox)->base;
    else if (err->kind == ERROR_NOT_FOUND)
        /* Whatever is missing, the sandbox is not: it must not be replaced by an empty one. */
        err->kind = ERROR_INTERNAL;
    return result;
}

struct native_sandbox *sandbox_take_kept(struct native *all, const char *id)
{
    SCOPED_LOCK(&all->mutex);
    struct native_sandbox *sandbox = sandboxes_find(all, id);
    if (!sandbox || !sandbox->keep_until_ms)
        return NULL;
    sandbox->keep_until_ms = 0;
    return sandbox;
}

int sandbox_open(struct native *all, const char *id, struct opening how,
                 const struct caller *caller, struct sandbox **out, struct error *err)
{
    if (!id)
        return create(all, how, caller, out, err);

    /* This needs nothing of the records, which may be the very thing that is failing. */
    cleanup_sandbox struct native_sandbox *kept = sandbox_take_kept(all, id);
    if (kept && sandbox_attach(kept, true, err) == 0) {
        *out = &TAKE(kept)->base;
        return 0;
    }
    sandbox_let_go(&kept);

    /* The first try's claim has cleared the record's parked worker, so there is no third. */
    int result = resume(all, id, how, caller, out, err);
    return (result ? result : resume(all, id, how, caller, out, err)) > 0 ? 0 : -1;
}

int native_open(struct sandboxes *provider, const char *id, const struct caller *caller,
                struct sandbox **out, struct error *err)
{
    struct opening how = {.held = !provider->settings->workspace_persist};
    return sandbox_open(native_of(provider), id, how, caller, out, err);
}

static void keep(struct native_sandbox **pointer, int64_t seconds)
{
    struct native *all = (*pointer)->all;
    pool_entrust((*pointer)->lease);
    pthread_mutex_lock(&all->mutex);
    if (!(*pointer)->killed)
        TAKE(*pointer)->keep_until_ms = clock_now_ms() + seconds * 1000;
    pthread_mutex_unlock(&all->mutex);
    sandbox_let_go(pointer);
}

void sandbox_keep(struct sandbox **handle)
{
    struct native_sandbox *sandbox = native_sandbox_of(TAKE(*handle));
    const struct settings *settings = sandbox->all->base.settings;
    keep(&sandbox, settings->workspace_persist ? settings->failed_commit_keep_seconds
                                               : settings->session_timeout_seconds);
}

void sandbox_park(struct native_sandbox *sandbox, int64_t memory_bytes)
{
    outlet_close(&sandbox->outlet);
    /* One step under the mutex, or a kill between the two would leave the worker parked. */
    struct native *all = sandbox->all;
    pthread_mutex_lock(&all->mutex);
    LIST_REMOVE(sandbox, entry);
    if (!sandbox->killed)
        pool_park(&sandbox->lease, memory_bytes);
    pthread_mutex_unlock(&all->mutex);
    sandbox_free(sandbox);
}

int native_suspend(struct sandbox *handle, bool keep_memory, json_t *notices, struct error *err)
{
    cleanup_sandbox struct native_sandbox *sandbox = native_sandbox_of(handle);
    const struct settings *settings = sandbox->all->base.settings;
    native_take_notices(handle, notices);
    if (native_is_lost(&sandbox->base))
        return error_set(err, ERROR_LOST,
                         "the worker was lost, with all work since the last commit");
    if (!settings->workspace_persist) {
        keep(&sandbox, settings->session_timeout_seconds);
        return 0;
    }

    int64_t memory_bytes;
    struct committing how = {.parking = keep_memory};
    if (sandbox_checked(sandbox, sandbox_commit(sandbox, how, &memory_bytes, notices, err), err) <
        0) {
        if (native_is_lost(&sandbox->base)) {
            err->kind = ERROR_LOST;
            return error_wrap(err, "the worker was lost, with all work since the last commit");
        }
        /* Nothing mends a fence. Kept, the stale state would be what every later call ran on. */
        if (err->kind == ERROR_CONFLICT) {
            err->kind = ERROR_LOST;
            return error_wrap(err, "all work since the last commit was given up");
        }
        json_push_text(
            notices,
            "The last commit is intact. The live state is kept for %d s "
            "(SANDBOX_FAILED_COMMIT_KEEP_SECONDS): mend the cause, and the next call commits it.",
            (int)settings->failed_commit_keep_seconds);
        keep(&sandbox, settings->failed_commit_keep_seconds);
        return -1;
    }
    if (sandbox->record.processes)
        json_push_text(notices,
                       keep_memory
                           ? "%d background process(es) are frozen until the next call, and "
                             "are lost if the worker is needed for others."
                           : "%d background process(es) were ended.",
                       (int)sandbox->record.processes);
    if (keep_memory)
        sandbox_park(TAKE(sandbox), memory_bytes);
    return 1;
}
