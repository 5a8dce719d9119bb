/* What a pod's status means. */
#include "controller/kubernetes/pod_state.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "controller/kubernetes/pod_spec.h"
#include "guest/pod/pod.h"

#define PULL_REMEDY "cannot be pulled; push it, or correct SANDBOX_WORKER_IMAGE or the pull secret"
#define START_REMEDY "cannot be started; build it from deploy/Containerfile"

/* The kubelet would go on trying after each of these, and the pod would stay Pending. */
static const struct {
    const char *reason;
    const char *meaning;
} image_faults[] = {
    {"ErrImagePull", PULL_REMEDY},
    {"ImagePullBackOff", PULL_REMEDY},
    {"RegistryUnavailable", PULL_REMEDY},
    {"SignatureValidationFailed", PULL_REMEDY},
    {"InvalidImageName", "is not a valid name; correct SANDBOX_WORKER_IMAGE"},
    {"ErrImageNeverPull", "is not on the node, which may not pull it; load it there"},
    {"ImageInspectError", START_REMEDY},
    {"CreateContainerConfigError", START_REMEDY},
    {"CreateContainerError", START_REMEDY},
    {"RunContainerError", START_REMEDY},
};

static bool field_is(const json_t *object, const char *name, const char *value)
{
    return strcmp(json_get_text(object, name), value) == 0;
}

/* The first entry of the list `name` in `object` whose `field` is `value`, or NULL. */
static const json_t *find_entry(const json_t *object, const char *name, const char *field,
                                const char *value)
{
    const json_t *list = json_object_get(object, name);
    for (size_t i = 0; i < json_array_size(list); i++)
        if (field_is(json_array_get(list, i), field, value))
            return json_array_get(list, i);
    return NULL;
}

const char *pod_metadata(const json_t *pod, const char *field)
{
    return json_get_text(json_object_get(pod, "metadata"), field);
}

bool pod_belongs_to(const json_t *pod, const char *deployment)
{
    const json_t *labels = json_object_get(json_object_get(pod, "metadata"), "labels");
    return field_is(labels, POD_DEPLOYMENT_LABEL, deployment);
}

bool pod_has_finished(const json_t *pod)
{
    const json_t *status = json_object_get(pod, "status");
    return field_is(status, "phase", "Failed") || field_is(status, "phase", "Succeeded");
}

static int check_guest(const json_t *pod, struct error *err)
{
    const json_t *container =
        find_entry(json_object_get(pod, "spec"), "containers", "name", "guest");
    const json_t *state = json_object_get(
        find_entry(json_object_get(pod, "status"), "containerStatuses", "name", "guest"), "state");
    const json_t *waiting = json_object_get(state, "waiting");
    const json_t *ended = json_object_get(state, "terminated");
    const char *image = json_get_text(container, "image");
    for (size_t i = 0; i < ARRAY_SIZE(image_faults); i++)
        if (field_is(waiting, "reason", image_faults[i].reason))
            return error_set(err, ERROR_UNAVAILABLE, "the worker image %s %s (%s: %s)", image,
                             image_faults[i].meaning, image_faults[i].reason,
                             json_get_text(waiting, "message"));
    if (field_is(ended, "reason", "OOMKilled"))
        return error_set(err, ERROR_UNAVAILABLE,
                         "the guest ran out of memory as it started; raise "
                         "SANDBOX_WORKER_MEMORY_BYTES (OOMKilled)");
    if (ended)
        return error_set(err, ERROR_UNAVAILABLE,
                         "the guest of the worker image %s exited with %" PRId64
                         " as it started (%s: %s)",
                         image, json_get_integer(ended, "exitCode"), json_get_text(ended, "reason"),
                         json_get_text(ended, "message"));
    return 0;
}

int pod_check_start(const json_t *pod, struct worker_address *address, struct error *err)
{
    const json_t *status = json_object_get(pod, "status");
    const json_t *scheduled = find_entry(status, "conditions", "type", "PodScheduled");
    if (*pod_metadata(pod, "deletionTimestamp"))
        return error_set(err, ERROR_UNAVAILABLE, "the worker's pod was deleted as it started");
    if (field_is(scheduled, "reason", "Unschedulable"))
        return error_set(err, ERROR_UNAVAILABLE,
                         "no node can take a worker's pod; add nodes, or change what workers "
                         "request or where they may run (Unschedulable: %s)",
                         json_get_text(scheduled, "message"));
    /* Only a pod that the node gave up has a reason of its own, which explains its guest's end. */
    if (!*json_get_text(status, "reason") && check_guest(pod, err) < 0)
        return -1;
    if (pod_has_finished(pod))
        return error_set(err, ERROR_UNAVAILABLE, "the node gave up the worker's pod (%s: %s)",
                         json_get_text(status, "reason"), json_get_text(status, "message"));

    const char *host = json_get_text(status, "podIP");
    if (!*host || !field_is(find_entry(status, "conditions", "type", "Ready"), "status", "True"))
        return 0;
    snprintf(address->text, sizeof address->text, strchr(host, ':') ? "[%.45s]:%d" : "%.45s:%d",
             host, POD_PORT);
    return 1;
}
