/* The manager of sandboxes: the list of running ones, and the janitor that clears up after them. */
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/util.h"
#include "sandbox/state.h"
#include "store/backup.h"

#define JANITOR_INTERVAL_MS 1000
#define COLLECT_BATCH 256 /* small, since the records are locked meanwhile */
#define LIST_PAGE 500

struct native_sandbox *sandboxes_find(struct native *all, const char *id)
{
    /* One that is being created has no id yet, and is nobody's to find. */
    struct native_sandbox *sandbox = *id ? LIST_FIRST(&all->running) : NULL;
    while (sandbox && strcmp(sandbox->record.id, id) != 0)
        sandbox = LIST_NEXT(sandbox, entry);
    return sandbox;
}

void sandbox_free(struct native_sandbox *sandbox)
{
    if (!sandbox)
        return;
    outlet_close(&sandbox->outlet);
    (sandbox->disowned ? pool_leave : pool_release)(&sandbox->lease);
    json_decref(sandbox->notices);
    free(sandbox);
}

static struct native_sandbox *take_expired(struct native *all, int64_t now_ms)
{
    SCOPED_LOCK(&all->mutex);
    struct native_sandbox *sandbox = LIST_FIRST(&all->running);
    while (sandbox && !(sandbox->keep_until_ms && sandbox->keep_until_ms <= now_ms))
        sandbox = LIST_NEXT(sandbox, entry);
    if (sandbox)
        LIST_REMOVE(sandbox, entry);
    return sandbox;
}

/* Returns 1 if there may be more. */
static int collect(struct native *all, struct error *err)
{
    cleanup_buf struct buf keys = {0};
    int more = records_collect(all->records, COLLECT_BATCH, &keys, err);
    /* They stay in the trash until it is over. */
    if (more >= 0 && keys.length && store_backup_is_open(all->blobs))
        return 0;
    for (size_t at = 0; more >= 0 && at < keys.length; at += BLOB_KEY_SIZE)
        if (blobs_delete(all->blobs, keys.data + at, err) < 0)
            return -1;
    /* Or after a power cut a blob could come back with no record. */
    if (more < 0 || blobs_sync(all->blobs, &keys, err) < 0)
        return -1;
    if (records_forget_blobs(all->records, &keys, err) < 0)
        return -1;
    return records_shrink(all->records, err) < 0 ? -1 : more;
}

static void *janitor_main(void *argument)
{
    struct native *all = argument;
    for (int result = 0; periodic_wait(&all->janitor, result > 0 ? 1 : JANITOR_INTERVAL_MS);) {
        for (struct native_sandbox *expired; (expired = take_expired(all, clock_now_ms()));)
            sandbox_free(expired);
        struct error err;
        bool was_failing = result < 0;
        if ((result = collect(all, &err)) < 0 && !was_failing)
            log_warn("cannot collect unused chunks: %s", err.message);
    }
    return NULL;
}

static int start(const struct sandboxes_config *config, struct sandboxes **out, struct error *err)
{
    cleanup_free struct native *all = malloc(sizeof *all);
    if (!all)
        return error_no_memory(err);
    *all = (struct native){.base = {&native_provider, config->settings},
                           .pool = config->pool,
                           .records = config->records,
                           .blobs = config->blobs,
                           .host_revision = host_revision(config->settings),
                           .mutex = PTHREAD_MUTEX_INITIALIZER};
    if (egress_open(config->settings, &all->egress, err) < 0 ||
        (all->records && periodic_start(&all->janitor, janitor_main, all, err) < 0)) {
        egress_close(all->egress);
        return -1;
    }
    *out = &TAKE(all)->base;
    return 0;
}

static void stop(struct sandboxes *provider)
{
    struct native *all = native_of(provider);
    periodic_stop(&all->janitor);
    for (struct native_sandbox *kept; (kept = take_expired(all, NO_DEADLINE));) {
        kept->disowned = records_are_shared(all->records); /* for another replica to keep */
        sandbox_free(kept);
    }
    /* A command's own service may never live long enough for the janitor to come round. */
    struct error ignored;
    if (all->records)
        collect(all, &ignored);
    egress_close(all->egress);
    free(all);
}

bool sandboxes_cut_off(struct native *all, const char *id, enum worker_fate fate)
{
    pthread_mutex_lock(&all->mutex);
    struct native_sandbox *sandbox = sandboxes_find(all, id);
    struct native_sandbox *unused = sandbox && sandbox->keep_until_ms ? sandbox : NULL;
    bool found = sandbox != NULL;
    if (sandbox) {
        sandbox->killed = true;
        sandbox->disowned = fate == WORKER_GOES_ON;
        wire_abort(lease_channel(sandbox->lease));
    }
    if (unused)
        LIST_REMOVE(unused, entry);
    pthread_mutex_unlock(&all->mutex);
    sandbox_free(unused);
    return found;
}

static int kill_sandbox(struct sandboxes *provider, const char *id, struct error *err)
{
    struct native *all = native_of(provider);
    int64_t lease;
    if (records_sandbox_delete(all->records, id, &lease, err) < 0) {
        /* The record waits for the reaper. Its parked worker is only a cache, and need not. */
        struct error ignored;
        struct sandbox_record record;
        if (records_sandbox_get(all->records, id, &record, NULL, &ignored) == 0)
            pool_unpark(all->pool, (uint64_t)record.parked);
        return -1;
    }
    bool ran_here = sandboxes_cut_off(all, id, WORKER_ENDS);
    /* The record does not say whether that lease has parked the worker, or runs it elsewhere. */
    pool_unpark(all->pool, (uint64_t)lease);
    if (lease && !ran_here && records_are_shared(all->records))
        pool_revoke(all->pool, (uint64_t)lease);
    return 0;
}

static struct sandbox_info info_of(struct native *all, const struct sandbox_record *record)
{
    struct sandbox_info info = {.opened_since_commit = record->unsaved,
                                .never_committed = !record->generation,
                                .bytes = record->bytes,
                                .created_at = record->created_at};
    memcpy(info.id, record->id, sizeof record->id);
    memcpy(info.template, record->template_name, sizeof record->template_name);
    SCOPED_LOCK(&all->mutex);
    const struct native_sandbox *running = sandboxes_find(all, record->id);
    info.uncommitted = running && running->keep_until_ms;
    info.state = running                                               ? SANDBOX_RUNNING
                 : pool_is_parked(all->pool, (uint64_t)record->parked) ? SANDBOX_PARKED
                                                                       : SANDBOX_STORED;
    return info;
}

static int describe(struct sandboxes *provider, const char *id, struct sandbox_info *info,
                    struct error *err)
{
    struct native *all = native_of(provider);
    struct sandbox_record record;
    if (records_sandbox_get(all->records, id, &record, NULL, err) < 0)
        return -1;
    *info = info_of(all, &record);
    return 0;
}

static int list_paused(struct sandboxes *provider, const char *deployment, struct buf *cursor,
                       struct buf *out, struct error *err)
{
    struct native *all = native_of(provider);
    cleanup_buf struct buf page = {0};
    if (records_sandbox_list(all->records, deployment, buf_text(cursor), LIST_PAGE, &page, err) < 0)
        return -1;
    size_t count = BUF_COUNT(&page, struct sandbox_record);
    for (size_t i = 0; i < count; i++) {
        struct sandbox_info info = info_of(all, &BUF_ITEMS(&page, struct sandbox_record)[i]);
        if (info.state != SANDBOX_RUNNING)
            buf_append(out, &info, sizeof info);
        buf_truncate(cursor, 0);
        buf_puts(cursor, info.id);
    }
    return buf_check(out, err) < 0 || buf_check(cursor, err) < 0 ? -1 : count == LIST_PAGE;
}

int sandbox_fork(struct sandboxes *provider, const char *id, char new_id[SANDBOX_ID_SIZE],
                 struct error *err)
{
    struct native *all = native_of(provider);
    return records_sandbox_fork(all->records, id, all->base.settings->deployment_id,
                                all->base.settings->member_storage_bytes, clock_wall_ms(), new_id,
                                err);
}

const struct provider native_provider = {
    .name = "berth",
    .start = start,
    .stop = stop,
    .open = native_open,
    .kill = kill_sandbox,
    .describe = describe,
    .list_paused = list_paused,
    .run_once = native_run_once,
    .is_lost = native_is_lost,
    .take_notices = native_take_notices,
    .run_python = sandbox_run,
    .run_bash = sandbox_run,
    .read_file = native_read_file,
    .write_file = native_write_file,
    .remove_file = native_remove_file,
    .suspend = native_suspend,
    .close = native_close,
};
