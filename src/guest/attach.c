/* The attach operation: a worker becomes one sandbox's, or is taken up again after parking. */
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/util.h"
#include "guest/guest.h"

int workspace_check_epoch(const struct workspace *workspace, const json_t *request,
                          struct error *err)
{
    if (json_get_integer(request, "epoch") < workspace->epoch)
        return error_set(err, ERROR_CONFLICT, "the sandbox has a newer owner");
    return 0;
}

int guest_attach(struct guest *guest, struct wire_stream *stream, json_t *request,
                 struct error *err)
{
    struct workspace *workspace = &guest->workspace;
    const char *id = json_get_text(request, "sandbox");
    int64_t generation = json_get_integer(request, "generation");
    SCOPED_LOCK(&workspace->mutex);
    bool resume = json_is_true(json_object_get(request, "resume"));
    bool expected = resume ? strcmp(workspace->id, id) == 0 &&
                                 workspace->generation == generation && !workspace->unrestored
                           : !*workspace->id;
    if (!expected)
        return error_set(err, ERROR_CONFLICT,
                         "the worker holds another sandbox, or another snapshot");
    if (workspace_check_epoch(workspace, request, err) < 0)
        return -1;

    snprintf(workspace->id, sizeof workspace->id, "%s", id);
    workspace->epoch = json_get_integer(request, "epoch");
    workspace->generation = generation;
    workspace->unrestored = !resume && generation > 0;
    if (freezer_thaw(&workspace->freezer))
        message_send_notice(stream, "A process woke itself while the sandbox was frozen, so all "
                                    "its processes were killed.");
    return message_send_json(stream, MESSAGE_DONE, json_object(), NO_DEADLINE, err);
}
