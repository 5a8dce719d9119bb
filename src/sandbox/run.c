/* A one-off run. */
#include "sandbox/run.h"

#include "base/random.h"
#include "base/util.h"
#include "sandbox/files.h"

#define SANDBOX_ID_SIZE 21

static void on_queued(void *context, size_t position)
{
    const struct caller *caller = context;
    if (caller->on_event)
        caller->on_event(caller->context, json_pack("{s:s, s:I}", "type", "queued", "position",
                                                    (json_int_t)position));
}

int sandbox_run_once(struct pool *pool, const struct settings *settings,
                     const struct run_request *request, const struct caller *caller, json_t **reply,
                     struct error *err)
{
    if (!settings->enabled)
        return error_set(err, ERROR_UNAVAILABLE, "running code is switched off (SANDBOX_ENABLED)");
    char id[SANDBOX_ID_SIZE];
    struct pool_request ticket = {caller->member, caller->cancel_fd, on_queued, (void *)caller};
    cleanup_lease struct lease *lease = NULL;
    if (random_hex(id, sizeof id, err) < 0 || pool_acquire(pool, &ticket, &lease, err) < 0)
        return -1;

    struct wire_channel *channel = lease_channel(lease);
    cleanup_json json_t *result = NULL;
    if (sandbox_put(channel, request->put, err) < 0)
        return error_wrap(err, "put the files in the sandbox");
    if (sandbox_execute(channel, request, caller, &result, err) < 0)
        return error_wrap(err, "the sandbox was lost before the code ended");
    if (request->get &&
        sandbox_get(channel, request->get, settings->cell_download_bytes, result, err) < 0)
        return -1;

    json_t *identity = json_pack("{s:s, s:b, s:[]}", "sandbox_id", id, "committed", false, "lost");
    if (json_object_update_new(result, identity) < 0)
        return error_no_memory(err);
    *reply = TAKE(result);
    return 0;
}
