/* Workers as pods. Kubernetes is the inventory; controller/gate.h orders the requests. */
#include "controller/backend.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/percent.h"
#include "base/util.h"
#include "controller/kubernetes/api.h"
#include "controller/kubernetes/pod_spec.h"
#include "controller/kubernetes/pod_state.h"

#define START_SECONDS 240 /* a node's first pod waits for the image */
#define DELETE_SECONDS 45
#define SILENCE_SECONDS 30 /* of the API server, while a pod starts */
#define PAGE_PODS 100
#define PAGES_MAX 1000

struct kubernetes {
    struct controller_backend base;
    const struct settings *settings;
    struct kube_api api;
    json_t *common_pod;

    pthread_mutex_t mutex;
    json_t *starting; /* the set of the names that a create waits for */
};

static int64_t seconds_after(int64_t start_ms, int64_t seconds)
{
    return start_ms + seconds * 1000;
}

/* Ten looks a second at first, and one a second in a long wait. */
static void pause_polling(int64_t start_ms)
{
    int64_t now = clock_now_ms();
    clock_poll(NULL, 0, now + MIN(MAX((now - start_ms) / 10, 100), 1000));
}

static int request_pod(struct kube_link *link, const char *method, const char *name,
                       const json_t *body, json_t **reply, struct error *err)
{
    cleanup_buf struct buf suffix = {0};
    buf_puts(&suffix, "/");
    percent_encode(&suffix, name, "");
    if (buf_check(&suffix, err) < 0)
        return -1;
    return kube_request(link, method, suffix.data, body, reply, err);
}

/* The uid keeps a namesake safe. With no grace at all, Kubernetes would forget the pod without
 * waiting for its node, and a 404 would prove nothing. */
static int begin_delete(struct kube_link *link, const json_t *pod, struct error *err)
{
    cleanup_json json_t *options = json_pack("{si s{ss}}", "gracePeriodSeconds", 1, "preconditions",
                                             "uid", pod_metadata(pod, "uid"));
    if (!options)
        return error_no_memory(err);
    int result = request_pod(link, "DELETE", pod_metadata(pod, "name"), options, NULL, err);
    return result < 0 && err->kind != ERROR_NOT_FOUND ? -1 : 0;
}

static int delete_pod(struct kubernetes *kube, struct kube_link *link, const char *name,
                      struct error *err)
{
    for (int64_t start = clock_now_ms();; pause_polling(start)) {
        cleanup_json json_t *pod = NULL;
        if (request_pod(link, "GET", name, NULL, &pod, err) < 0)
            return err->kind == ERROR_NOT_FOUND ? 0 : -1;
        if (!pod_belongs_to(pod, kube->settings->deployment_id))
            return 0;
        if (!*pod_metadata(pod, "deletionTimestamp") && begin_delete(link, pod, err) < 0)
            return -1;
        if (clock_now_ms() > seconds_after(start, DELETE_SECONDS))
            return error_set(err, ERROR_TIMEOUT,
                             "the pod %s is still there after %d seconds; its node may be down, or "
                             "a finalizer may hold it",
                             name, DELETE_SECONDS);
    }
}

static void mark_starting(struct kubernetes *kube, const char *name, bool starting)
{
    SCOPED_LOCK(&kube->mutex);
    if (starting)
        json_object_set_new(kube->starting, name, json_true());
    else
        json_object_del(kube->starting, name);
}

static bool is_starting(struct kubernetes *kube, const char *name)
{
    SCOPED_LOCK(&kube->mutex);
    return json_object_get(kube->starting, name) != NULL;
}

static int await_start(struct kube_link *link, const char *name, struct worker_address *address,
                       struct error *err)
{
    int64_t start = clock_now_ms();
    int64_t heard = start;
    while (clock_now_ms() < seconds_after(start, START_SECONDS)) {
        pause_polling(start);
        cleanup_json json_t *pod = NULL;
        if (request_pod(link, "GET", name, NULL, &pod, err) < 0) {
            if (err->kind == ERROR_NOT_FOUND)
                return error_set(err, ERROR_UNAVAILABLE,
                                 "the worker's pod was deleted as it started");
            if (clock_now_ms() > seconds_after(heard, SILENCE_SECONDS))
                return -1;
            continue;
        }
        heard = clock_now_ms();
        int ready = pod_check_start(pod, address, err);
        if (ready != 0)
            return MIN(ready, 0);
    }
    return error_set(err, ERROR_UNAVAILABLE,
                     "the pod %s was not ready after %d seconds; `kubectl get events` in its "
                     "namespace says why",
                     name, START_SECONDS);
}

static int start_pod(struct kubernetes *kube, const json_t *pod, struct worker_address *address,
                     struct error *err)
{
    const char *name = pod_metadata(pod, "name");
    cleanup_link struct kube_link link = {.api = &kube->api};
    /* Strict, or a misspelt field in SANDBOX_WORKER_POD_FILE would be dropped in silence. */
    if (kube_request(&link, "POST", "?fieldValidation=Strict", pod, NULL, err) < 0)
        return error_wrap(err, "create a worker's pod");
    if (await_start(&link, name, address, err) == 0)
        return 0;
    struct error why_left;
    if (delete_pod(kube, &link, name, &why_left) < 0) {
        log_warn("the pod %s did not start, and may be left: %s", name, why_left.message);
        err->kind = ERROR_LOST;
    }
    return -1;
}

static int create(struct controller_backend *backend, const struct worker_order *order,
                  const char *verifier, struct worker_address *address, struct error *err)
{
    struct kubernetes *kube = (struct kubernetes *)backend;
    const char *image = *order->image ? order->image : kube->settings->worker_image;
    if (strcmp(order->template, TEMPLATE_DEFAULT) != 0 &&
        strcmp(order->template, TEMPLATE_HOST) != 0)
        return error_set(err, ERROR_NOT_FOUND, "there is no template named %s", order->template);
    if (!*image)
        return error_set(err, ERROR_UNAVAILABLE, "a pod needs an image; set SANDBOX_WORKER_IMAGE");
    cleanup_json json_t *pod = NULL;
    if (pod_spec_fill(kube->common_pod, order->name, image, verifier, &pod, err) < 0)
        return -1;
    mark_starting(kube, order->name, true);
    int result = start_pod(kube, pod, address, err);
    mark_starting(kube, order->name, false);
    return result;
}

static int remove_worker(struct controller_backend *backend, const char *name, struct error *err)
{
    struct kubernetes *kube = (struct kubernetes *)backend;
    cleanup_link struct kube_link link = {.api = &kube->api};
    return delete_pod(kube, &link, name, err);
}

/* Appends the names of live pods, and deletes those that have finished. One that is starting is
 * left to its create, which has yet to read why it failed. */
static void note_pods(struct kubernetes *kube, struct kube_link *link, const json_t *pods,
                      struct buf *names)
{
    for (size_t i = 0; i < json_array_size(pods); i++) {
        const json_t *pod = json_array_get(pods, i);
        const char *name = pod_metadata(pod, "name");
        struct error why;
        if (!pod_has_finished(pod) || is_starting(kube, name))
            buf_append(names, name, strlen(name) + 1);
        else if (!*pod_metadata(pod, "deletionTimestamp") && begin_delete(link, pod, &why) < 0)
            log_warn("delete the finished pod %s: %s", name, why.message);
    }
}

static int list(struct controller_backend *backend, struct buf *names, struct error *err)
{
    struct kubernetes *kube = (struct kubernetes *)backend;
    cleanup_link struct kube_link link = {.api = &kube->api};
    cleanup_buf struct buf query = {0};
    buf_printf(&query, "?labelSelector=%s%%3D%s&limit=%d&continue=", POD_DEPLOYMENT_LABEL,
               kube->settings->deployment_id, PAGE_PODS);
    size_t fixed = query.length;
    for (int pages = 0; pages < PAGES_MAX; pages++) {
        cleanup_json json_t *page = NULL;
        if (buf_check(&query, err) < 0 ||
            kube_request(&link, "GET", query.data, NULL, &page, err) < 0)
            return error_wrap(err, "list the workers' pods");
        /* Taking anything else for an empty list would have the pool forget its workers. */
        if (strcmp(json_get_text(page, "kind"), "PodList") != 0)
            return error_set(err, ERROR_LOST, "Kubernetes did not answer with a list of pods");
        note_pods(kube, &link, json_object_get(page, "items"), names);
        const char *next = pod_metadata(page, "continue");
        if (!*next)
            return buf_check(names, err);
        buf_truncate(&query, fixed);
        percent_encode(&query, next, "");
    }
    return error_set(err, ERROR_LOST, "there are more than %d pages of pods", PAGES_MAX);
}

static void close_backend(struct controller_backend *backend)
{
    struct kubernetes *kube = (struct kubernetes *)backend;
    kube_api_free(&kube->api);
    json_decref(kube->common_pod);
    json_decref(kube->starting);
    pthread_mutex_destroy(&kube->mutex);
    free(kube);
}

int kubernetes_backend_open(const struct settings *settings, struct controller_backend **out,
                            struct error *err)
{
    static const struct controller_backend_ops ops = {.resets_in_place = true,
                                                      .create = create,
                                                      .remove = remove_worker,
                                                      .list = list,
                                                      .close = close_backend};
    struct kubernetes *kube = malloc(sizeof *kube);
    if (!kube)
        return error_no_memory(err);
    *kube = (struct kubernetes){.base.ops = &ops,
                                .settings = settings,
                                .mutex = PTHREAD_MUTEX_INITIALIZER,

                                .starting = json_object()};
    if ((!kube->starting && error_no_memory(err)) ||
        pod_spec_prepare(settings, &kube->common_pod, err) < 0 ||
        kube_api_init(&kube->api, settings, err) < 0) {
        close_backend(&kube->base);
        return -1;
    }
    *out = &kube->base;
    return 0;
}
