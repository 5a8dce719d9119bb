/* Sandboxes that are held for a time to live. */
#include "sandbox/held.h"

#include "base/clock.h"
#include "base/util.h"
#include "sandbox/state.h"

#define THAW_RETRY_US 10000

int held_open(struct sandboxes *all, const char *id, bool memory, const struct caller *caller,
              struct sandbox **out, struct error *err)
{
    struct opening how = {.held = true, .files_only = !memory};
    return sandboxes_check_enabled(all, err) < 0
               ? -1
               : sandbox_open(native_of(all), id, how, caller, out, err);
}

struct wire_channel *held_channel(const struct sandbox *handle)
{
    return lease_channel(((const struct native_sandbox *)handle)->lease);
}

static int commit(struct native_sandbox *sandbox, struct committing how, int64_t *memory_bytes,
                  struct error *err)
{
    if (!sandbox->all->base.settings->workspace_persist)
        return error_set(err, ERROR_INVALID,
                         "this service stores nothing (SANDBOX_WORKSPACE_PERSIST)");
    cleanup_json json_t *unheard = json_array();
    return sandbox_checked(sandbox, sandbox_commit(sandbox, how, memory_bytes, unheard, err), err);
}

/* Thaws the workload. A worker that cannot be thawed counts as lost. */
static void go_on(struct native_sandbox *sandbox)
{
    struct wire_channel *channel = lease_channel(sandbox->lease);
    int64_t deadline = clock_now_ms() + GUEST_SILENCE_MS;
    for (struct error why; sandbox_attach(sandbox, true, &why) < 0; usleep(THAW_RETRY_US)) {
        if (why.kind != ERROR_BUSY || clock_now_ms() > deadline) {
            wire_abort(channel);
            return;
        }
        /* A call has taken the last stream, and none will end while the workload is frozen. */
        wire_cut_streams(channel);
    }
}

int held_save(struct sandbox *handle, bool memory, struct error *err)
{
    struct native_sandbox *sandbox = native_sandbox_of(handle);
    int64_t memory_bytes;
    struct committing how = {.going_on = true, .files_only = !memory};
    int result = commit(sandbox, how, &memory_bytes, err);
    /* There was no stream for it, so nothing is frozen. */
    if (result < 0 && err->kind == ERROR_BUSY)
        return -1;
    go_on(sandbox);
    return result;
}

int held_pause(struct sandbox **handle, bool memory, struct error *err)
{
    struct native_sandbox *sandbox = native_sandbox_of(*handle);
    int64_t memory_bytes;
    if (commit(sandbox, (struct committing){.parking = memory, .files_only = !memory},
               &memory_bytes, err) < 0) {
        go_on(sandbox);
        return -1;
    }
    if (memory)
        sandbox_park(native_sandbox_of(TAKE(*handle)), memory_bytes);
    backend_close(handle);
    return 0;
}
