/* A sandbox's way out, which lasts no longer than its lease. */
#include "sandbox/network.h"

#include "base/util.h"
#include "sandbox/state.h"

int sandbox_let_out(struct sandbox *handle, const json_t *terms, struct error *err)
{
    if (handle->provider != &native_provider)
        return 0;
    struct native_sandbox *sandbox = native_sandbox_of(handle);
    SCOPED_LOCK(&sandbox->outlet_mutex);
    if (!sandbox->outlet)
        return outlet_open(sandbox->all->egress, lease_channel(sandbox->lease), sandbox->record.id,
                           terms, &sandbox->outlet, err);
    outlet_amend(sandbox->outlet, terms);
    return 0;
}

void sandboxes_egress_metrics(struct sandboxes *all, struct buf *out)
{
    if (all->provider == &native_provider)
        egress_metrics(native_of(all)->egress, out);
}
