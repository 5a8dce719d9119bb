/* Running code: in a sandbox that lasts, or in a fresh one for a single call. */
#include "base/random.h"
#include "base/util.h"
#include "sandbox/attachments.h"
#include "sandbox/state.h"

static void on_queued(void *context, size_t position)
{
    const struct caller *caller = context;
    if (caller->on_event)
        caller->on_event(caller->context, json_pack("{s:s, s:I}", "type", "queued", "position",
                                                    (json_int_t)position));
}

int sandboxes_acquire(struct native *all, const struct caller *caller, struct pool_request ticket,
                      struct lease **lease, struct error *err)
{
    ticket.member = caller->names_member ? caller->owner : NULL;
    ticket.cancel_fd = caller->cancel_fd;
    ticket.on_queued = on_queued;
    ticket.context = (void *)caller;
    return pool_acquire(all->pool, &ticket, lease, err);
}

static int run_on(struct wire_channel *channel, const struct run_request *request,
                  const struct caller *caller, json_t **reply, struct error *err)
{
    cleanup_json json_t *result = NULL;
    if (sandbox_put(channel, request->put, err) < 0)
        return error_wrap(err, "put the files in the sandbox");
    if (sandbox_execute(channel, request, caller, &result, err) < 0)
        return err->kind == ERROR_INVALID
                   ? -1
                   : error_wrap(err, "the sandbox was lost before the code ended");
    if (request->get &&
        sandbox_get(channel, request->get, request->download_bytes, result, err) < 0)
        return -1;
    *reply = TAKE(result);
    return 0;
}

int native_run_once(struct sandboxes *provider, const struct run_request *request,
                    const struct caller *caller, json_t **reply, struct error *err)
{
    char id[SANDBOX_ID_SIZE];
    cleanup_lease struct lease *lease = NULL;
    cleanup_outlet struct outlet *outlet = NULL;
    if (random_hex(id, sizeof id, err) < 0 ||
        sandboxes_acquire(native_of(provider), caller,
                          (struct pool_request){.template = caller->template, .one_call = true},
                          &lease, err) < 0 ||
        outlet_open(native_of(provider)->egress, lease_channel(lease), id, request->egress, &outlet,
                    err) < 0 ||
        run_on(lease_channel(lease), request, caller, reply, err) < 0)
        return -1;
    json_t *identity = json_pack("{s:s, s:b}", "sandbox_id", id, "committed", false);
    return json_object_update_new(*reply, identity) < 0 ? error_no_memory(err) : 0;
}

int sandbox_run(struct sandbox *handle, const struct run_request *request,
                const struct caller *caller, json_t **reply, struct error *err)
{
    struct native_sandbox *sandbox = native_sandbox_of(handle);
    return sandbox_checked(sandbox,
                           run_on(lease_channel(sandbox->lease), request, caller, reply, err), err);
}
