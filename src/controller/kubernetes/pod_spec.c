/* The pod that a worker is. */
#include "controller/kubernetes/pod_spec.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/embed.h"
#include "base/io.h"
#include "base/util.h"
#include "guest/pod/pod.h"

#define LABEL_MAX 63
#define VOLUME "scratch"

extern const struct embedded_file pod_template[];

static json_t *container_of(const json_t *pod)
{
    return json_array_get(json_object_get(json_object_get(pod, "spec"), "containers"), 0);
}

static bool is_label_value(const char *text)
{
    size_t length = strlen(text);
    for (size_t i = 0; i < length; i++)
        if (!isalnum((unsigned char)text[i]) &&
            (i == 0 || i == length - 1 || !strchr("-_.", text[i])))
            return false;
    return length > 0 && length <= LABEL_MAX;
}

static json_t *amounts(int64_t millicpus, int64_t memory_bytes)
{
    return json_pack("{so so}", "cpu", json_sprintf("%" PRId64 "m", millicpus), "memory",
                     json_sprintf("%" PRId64, memory_bytes));
}

/* Kubernetes refuses a request above its limit, which lowering only the limit would make. */
static json_t *resources(const struct settings *settings)
{
    return json_pack(
        "{so so}", "limits", amounts(settings->worker_millicpus, settings->worker_memory_bytes),
        "requests",
        amounts(MIN(settings->worker_request_millicpus, settings->worker_millicpus),
                MIN(settings->worker_request_memory_bytes, settings->worker_memory_bytes)));
}

static json_t *command(const struct settings *settings)
{
    return json_pack("[ssoooo]", POD_PROGRAM, "pod",
                     json_sprintf("--memory-bytes=%" PRId64, settings->worker_memory_bytes),
                     json_sprintf("--millicpus=%" PRId64, settings->worker_millicpus),
                     json_sprintf("--disk-bytes=%" PRId64, settings->worker_disk_bytes),
                     json_sprintf("--preload=%s", settings->python_preload));
}

static json_t *mounts(void)
{
    static const char *const paths[] = {POD_MOUNTS};
    cleanup_json json_t *list = json_array();
    for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
        if (json_array_append_new(list, json_pack("{ss ss so}", "name", VOLUME, "mountPath",
                                                  paths[i], "subPath", json_sprintf("%zu", i))) < 0)
            return NULL;
    return TAKE(list);
}

static int apply_settings(json_t *pod, const struct settings *settings, struct error *err)
{
    json_t *labels = json_object_get(json_object_get(pod, "metadata"), "labels");
    json_t *spec = json_object_get(pod, "spec");
    const char *runtime = settings->worker_runtime_class;
    if (json_object_set_new(labels, POD_DEPLOYMENT_LABEL, json_string(settings->deployment_id)) ||
        json_object_update_new(
            json_object_get(spec, "securityContext"),
            json_pack("{si si}", "runAsUser", POD_USER_ID, "runAsGroup", POD_USER_ID)) ||
        json_object_update_new(
            spec, json_pack("{ss* s[{ss s{ss so}}]}", "runtimeClassName", *runtime ? runtime : NULL,
                            "volumes", "name", VOLUME, "emptyDir", "medium", "Memory", "sizeLimit",
                            json_sprintf("%" PRId64, settings->worker_disk_bytes))) ||
        json_object_update_new(container_of(pod),
                               json_pack("{so so so s[{ss si}]}", "command", command(settings),
                                         "resources", resources(settings), "volumeMounts", mounts(),
                                         "ports", "name", "door", "containerPort", POD_PORT)))
        return error_set(err, ERROR_INVALID,
                         "SANDBOX_WORKER_RUNTIME_CLASS and SANDBOX_PYTHON_PRELOAD must be UTF-8");
    return 0;
}

/* The file may say where a pod runs, and nothing that would loosen it. */
static int apply_placement(json_t *pod, const char *path, struct error *err)
{
    static const char *const fields[] = {"nodeSelector",      "tolerations",      "affinity",
                                         "priorityClassName", "imagePullSecrets", NULL};
    static const json_type types[] = {JSON_OBJECT, JSON_ARRAY, JSON_OBJECT, JSON_STRING,
                                      JSON_ARRAY};
    cleanup_buf struct buf text = {0};
    cleanup_json json_t *placement = NULL;
    if (io_read_file(AT_FDCWD, path, 256 * KIB, &text, err) < 0 ||
        json_parse_object(text.data, text.length, &placement, err) < 0 ||
        json_only_fields(placement, fields, err) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
        json_t *value = NULL;
        if (json_field(placement, fields[i], types[i], &value, err) < 0)
            return -1;
        if (value && json_object_set(json_object_get(pod, "spec"), fields[i], value) < 0)
            return error_no_memory(err);
    }
    return 0;
}

int pod_spec_prepare(const struct settings *settings, json_t **out, struct error *err)
{
    if (!is_label_value(settings->deployment_id))
        return error_set(err, ERROR_INVALID,
                         "SANDBOX_DEPLOYMENT_ID labels the pods, so it must be 1 to %d letters and "
                         "digits, with any '-', '_' or '.' between them",
                         LABEL_MAX);
    cleanup_json json_t *pod = NULL;
    if (json_parse_object(pod_template->data, pod_template->size, &pod, err) < 0 ||
        apply_settings(pod, settings, err) < 0)
        return -1;
    if (*settings->worker_pod_file && apply_placement(pod, settings->worker_pod_file, err) < 0)
        return error_wrap(err, "SANDBOX_WORKER_POD_FILE");
    *out = TAKE(pod);
    return 0;
}

int pod_spec_fill(const json_t *common, const char *name, const char *image, const char *verifier,
                  json_t **out, struct error *err)
{
    cleanup_json json_t *pod = json_deep_copy(common);
    json_t *container = container_of(pod);
    if (json_object_set_new(json_object_get(pod, "metadata"), "name", json_ctext(name)) < 0 ||
        json_object_set_new(container, "image", json_ctext(image)) < 0 ||
        json_array_append_new(json_object_get(container, "command"),
                              json_sprintf("--verifier=%s", verifier)) < 0)
        return error_no_memory(err);
    *out = TAKE(pod);
    return 0;
}
