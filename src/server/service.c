/* Starting and stopping the service. */
#include "server/service.h"

#include <malloc.h>
#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "base/util.h"
#include "controller/launch.h"
#include "delegate/delegate.h"
#include "rental/rental.h"
#include "replica/replicas.h"
#include "server/actions.h"
#include "server/admin/admin.h"
#include "server/admin/history.h"
#include "server/e2b/e2b.h"
#include "server/state_dir.h"
#include "tools/upstream/upstream.h"

#define WARM_PATIENCE_MS 300000
#define ABORT_PATIENCE_MS 1000
#define TRIM_EVERY_MS 5000

struct service {
    struct controller *controller; /* NULL if the provider is another service */
    struct blobs *blobs;
    struct api api;
    struct delegator *delegator;
    struct e2b e2b;
    struct buf mounts;
    struct http_server *http;
};

static int launch_controller(const struct settings *settings, bool keeps_state,
                             struct controller **out, struct error *err)
{
    if (*settings->controller_url)
        return controller_connect(settings, out, err);
    return controller_launch_aloud(settings, state_dir_open_templates(settings, keeps_state), out,
                                   err);
}

int service_prepare(const struct settings *settings, bool keeps_state, struct service **out,
                    struct error *err)
{
    controller_prepare_process();
    signal(SIGXFSZ, SIG_IGN); /* A limit on file size should fail a commit, not end the service. */

    struct controller *controller = NULL;
    int native = sandboxes_are_native(settings, err);
    if (native < 0 || (native && launch_controller(settings, keeps_state, &controller, err) < 0))
        return -1;
    struct service *service = malloc(sizeof *service);
    if (!service) {
        controller_stop(controller);
        return error_no_memory(err);
    }
    *service = (struct service){.controller = controller, .api.settings = settings};
    if (upstreams_open(settings, &service->api.toolbox.upstreams, err) < 0) {
        service_stop(service, 0);
        return -1;
    }
    *out = service;
    return 0;
}

uid_t service_user_id(const struct settings *settings)
{
    /* Not "nobody", which other daemons share. */
    return geteuid() == 0 ? (uid_t)settings->id_base : geteuid();
}

/* Nothing that is shared is touched before it is known to be safe beside the other replicas. */
static int open_stores(struct service *service, const struct service_access *access,
                       struct error *err)
{
    struct api *api = &service->api;
    if (records_open(api->settings, access->data_dir, &api->records, err) < 0)
        return -1;
    const struct replica_config replica = {.settings = api->settings,
                                           .records = api->records,
                                           .url = access->url,
                                           .certificate = access->certificate,
                                           .admin_key = access->admin_key,
                                           .local_key = access->local_key};
    if (replicas_open(&replica, &api->replicas, err) < 0 ||
        blobs_open(api->settings, access->data_dir, &service->blobs, err) < 0)
        return -1;
    return blobs_bind(service->blobs, api->records, err);
}

static int open_parts(struct service *service, const struct service_access *access,
                      struct error *err)
{
    struct api *api = &service->api;
    const struct settings *settings = api->settings;
    if ((access->data_dir >= 0 && open_stores(service, access, err) < 0) ||
        (service->controller &&
         pool_open(service->controller, settings, access->pool_from_settings ? NULL : api->records,
                   &api->pool, err) < 0) ||
        sandboxes_open(
            &(struct sandboxes_config){settings, api->pool, api->records, service->blobs},
            &api->sandboxes, err) < 0)
        return -1;
    if (!api->records)
        return 0;
    service->e2b = (struct e2b){.api = api, .settings = settings};
    if (sessions_open(settings, api->records, api->sandboxes, api->replicas, &api->sessions, err) <
            0 ||
        (api->pool && rentals_open(settings, api->records, api->sandboxes, api->replicas,
                                   &service->e2b.rentals, err) < 0))
        return -1;
    return reaper_open(settings, api->records, service->blobs, api->sandboxes, api->sessions,
                       &api->reaper, err);
}

static int open_tools(struct service *service, struct error *err)
{
    struct api *api = &service->api;
    api->toolbox = (struct toolbox){.settings = api->settings,
                                    .records = api->records,
                                    .blobs = service->blobs,
                                    .sandboxes = api->sandboxes,
                                    .sessions = api->sessions,
                                    .upstreams = api->toolbox.upstreams};
    if (toolbox_open(&api->toolbox, err) < 0)
        return -1;
    return delegator_open(&api->toolbox, &service->delegator, err);
}

static int mount_faces(struct service *service, struct error *err)
{
    static const struct http_face *const e2b_faces[] = {
        &e2b_files_face,       &e2b_process_face, &e2b_filesystem_face, &e2b_daemon_face,
        &e2b_interpreter_face, &e2b_ports_face,   &e2b_control_face};
    for (size_t i = 0; service->e2b.rentals && i < ARRAY_SIZE(e2b_faces); i++)
        buf_append(&service->mounts, &(struct http_mount){e2b_faces[i], &service->e2b},
                   sizeof(struct http_mount));
    /* With another provider, it is there only to say why it refuses. */
    if (service->api.records && !service->e2b.rentals)
        buf_append(&service->mounts, &(struct http_mount){&e2b_control_face, &service->e2b},
                   sizeof(struct http_mount));
    buf_append(&service->mounts, &(struct http_mount){&admin_page_face, NULL},
               sizeof(struct http_mount));
    buf_append(&service->mounts, &(struct http_mount){&mcp_face, &service->api},
               sizeof(struct http_mount));
    buf_append(&service->mounts, &(struct http_mount){&api_face, &service->api},
               sizeof(struct http_mount));
    return buf_check(&service->mounts, err);
}

int service_start(struct service *service, const struct service_access *access, struct error *err)
{
    cleanup_close int listener = access->listener;
    cleanup_close int tls_listener = access->certificate ? access->tls_listener : -1;
    struct api *api = &service->api;
    api->admin_key = key_digest(access->admin_key);
    api->local_key = key_digest(access->local_key);
    if (controller_drop_root(api->settings, err) < 0 || open_parts(service, access, err) < 0 ||
        open_tools(service, err) < 0 || mount_faces(service, err) < 0 ||
        (api->pool && pool_await_warm(api->pool, clock_now_ms() + WARM_PATIENCE_MS, err) < 0))
        return -1;
    if (access->url && !(api->url = strdup(access->url)))
        return error_no_memory(err);
    if (api->pool && api->url && history_start(api->pool, &api->history, err) < 0)
        return -1;
    struct http_config config = {.mounts = BUF_ITEMS(&service->mounts, struct http_mount),
                                 .body_max_bytes = (size_t)api->settings->request_max_bytes,
                                 .max_connections = (unsigned)api->settings->max_connections,
                                 .dispatcher = replicas_dispatcher(api->replicas),
                                 .name_action = action_name};
    if (replicas_start(api->replicas, err) < 0 ||
        http_server_start(take_fd(&listener), &config, &service->http, err) < 0)
        return -1;
    return access->certificate ? http_server_add_tls(service->http, take_fd(&tls_listener),
                                                     access->certificate, err)
                               : 0;
}

int service_wait(struct service *service, int stop_fd, struct error *err)
{
    struct pollfd fds[] = {{stop_fd, POLLIN, 0},
                           {service->controller ? controller_fd(service->controller) : -1, 0, 0}};
    for (int ready;
         (ready = clock_poll(fds, ARRAY_SIZE(fds), clock_now_ms() + TRIM_EVERY_MS)) <= 0;) {
        if (ready < 0 && errno != ENOMEM)
            return error_errno(err, "poll");
        /* Threads come and go over up to eight arenas a core. Left alone, each arena keeps the most
         * that it ever held, and the sum creeps up for as long as we run. */
        malloc_trim(0);
    }
    /* We have given up the right to start another. */
    if (!fds[0].revents)
        return error_set(err, ERROR_LOST, "the controller has died, and every worker with it");
    return 0;
}

void service_stop(struct service *service, int64_t grace_ms)
{
    if (!service)
        return;
    struct api *api = &service->api;
    replicas_drain(api->replicas);
    /* Until a load balancer has noticed, calls keep coming. Beside a replica that stays, the pool
     * goes on too, so they are served for as long as running ones are. */
    if (api->pool && !replicas_have_successor(api->replicas))
        pool_drain(api->pool);
    bool idle = !service->http || http_server_await_idle(service->http, clock_now_ms() + grace_ms);
    if (api->pool)
        pool_drain(api->pool);
    rentals_shut_down(service->e2b.rentals);
    upstreams_shut_down(api->toolbox.upstreams);
    /* Sessions' cells are interrupted, and get time to commit, before their workers are taken. */
    bool interrupted = sessions_shut_down(api->sessions);
    if (!idle &&
        !http_server_await_idle(service->http, clock_now_ms() + (interrupted ? grace_ms : 0))) {
        if (api->pool)
            pool_abort_leases(api->pool);
        replicas_end_forwards(api->replicas);
        /* So that their callers hear why. */
        http_server_await_idle(service->http, clock_now_ms() + ABORT_PATIENCE_MS);
    }
    http_server_stop(service->http);
    replicas_stop(api->replicas);
    history_stop(api->history);
    free(api->url);
    buf_free(&service->mounts);
    delegator_close(service->delegator);
    toolbox_close(&api->toolbox);
    upstreams_close(api->toolbox.upstreams);
    reaper_close(api->reaper);
    rentals_close(service->e2b.rentals);
    sessions_close(api->sessions);
    sandboxes_close(api->sandboxes);
    pool_close(api->pool);
    controller_stop(service->controller);
    blobs_close(service->blobs);
    replicas_close(api->replicas);
    records_close(api->records);
    free(service);
}
