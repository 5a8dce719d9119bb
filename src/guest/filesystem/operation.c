/* The filesystem operation: the rights that its actions have, and their dispatch. */
#include <string.h>
#include <sys/fsuid.h>

#include "base/clock.h"
#include "base/util.h"
#include "guest/filesystem/actions.h"
#include "guest/home.h"

static const struct {
    const char *name;
    file_action *perform;
} actions[] = {
    {"upload", file_upload},   {"download", file_download}, {"stat", file_stat},
    {"list", file_list},       {"mkdir", file_mkdir},       {"move", file_move},
    {"remove", file_remove},   {"watch", file_watch},       {"follow", file_follow},
    {"changes", file_changes}, {"unfollow", file_unfollow},
};

/* As in E2B, the user decides who owns new files, and not what may be touched. The thread keeps its
 * permitted capabilities, because they are what holds the workload away from it. */
static int take_rights(const struct workload *workload, bool root, struct error *err)
{
    if (workload->in_pod)
        return 0;
    if (workload->has_root && !root) {
        setfsgid(WORKLOAD_ID);
        setfsuid(WORKLOAD_ID);
    }
    return creds_set_caps(workload->has_root ? WORKLOAD_CAPS : 0, GUEST_CAPS, GUEST_CAPS, err);
}

static int explain(const struct workload *workload, struct error *err)
{
    bool refused = err->errnum == EACCES || err->errnum == EPERM;
    if (workload->in_pod && (refused || err->errnum == EROFS))
        error_prefix(err, "a pod has no root, and can write only in /home, /tmp and /var/tmp");
    else if (!workload->has_root && refused)
        error_prefix(err, "the service was not started as root, so the sandbox has no root");
    return home_blame_request(err);
}

int guest_filesystem(struct guest *guest, struct wire_stream *stream, json_t *request,
                     struct error *err)
{
    const struct workload *workload = &guest->setup.workload;
    const char *name = json_get_text(request, "action");
    size_t i = 0;
    while (i < ARRAY_SIZE(actions) && strcmp(actions[i].name, name) != 0)
        i++;
    if (i == ARRAY_SIZE(actions))
        return error_set(err, ERROR_INTERNAL, "the guest has no action %s", name);
    if (take_rights(workload, json_is_true(json_object_get(request, "root")), err) < 0)
        return -1;

    cleanup_json json_t *reply = json_object();
    const struct file_call call = {guest, stream, request, json_get_text(request, "path"), reply};
    if (actions[i].perform(&call, err) < 0)
        return explain(workload, err);
    return message_send_json(stream, MESSAGE_DONE, TAKE(reply), NO_DEADLINE, err);
}
