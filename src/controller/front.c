/* The controller's routes. */
#include "controller/front.h"

#include <openssl/crypto.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/util.h"
#include "controller/carry.h"
#include "controller/catalog.h"
#include "controller/gate.h"
#include "http/listen.h"
#include "http/server.h"
#include "wire/chunk.h"

#define BODY_MAX_BYTES (16 * KIB)

struct front {
    const struct settings *settings;
    struct controller_backend *backend;
    struct gate *gate;
    int stopping; /* an eventfd */
    struct http_mount mount;
    struct http_server *http;
};

/* By their digests, so that the time tells nothing of the length either. */
static bool same_token(const char *one, const char *other)
{
    struct chunk_ref left = chunk_ref_of(one, strlen(one));
    struct chunk_ref right = chunk_ref_of(other, strlen(other));
    return CRYPTO_memcmp(left.digest, right.digest, sizeof left.digest) == 0;
}

static int authorize(void *context, const struct http_call *call, enum http_access access,
                     json_t **identity, struct error *err)
{
    (void)access, (void)identity;
    const struct settings *settings = ((const struct front *)context)->settings;
    const char *token = http_bearer(call);
    if (!token || !same_token(token, settings->controller_token))
        return error_set(err, ERROR_UNAUTHORIZED,
                         "the token is missing or wrong; give the controller and its replicas the "
                         "same SANDBOX_CONTROLLER_TOKEN");
    return 0;
}

static int check_deployment(const struct front *front, const struct http_call *call,
                            struct error *err)
{
    const char *theirs = http_query(call, "deployment");
    if (!theirs)
        return error_set(err, ERROR_INVALID, "the query must name the deployment");
    if (strcmp(theirs, front->settings->deployment_id) != 0)
        return error_set(err, ERROR_FORBIDDEN,
                         "this controller serves the deployment \"%.200s\", not \"%.200s\"; give "
                         "the controller and its replicas the same SANDBOX_DEPLOYMENT_ID",
                         front->settings->deployment_id, theirs);
    return 0;
}

static int find_name(const struct front *front, const struct http_call *call, const char **name,
                     struct error *err)
{
    *name = http_param(call, "name");
    return check_deployment(front, call, err) < 0 ? -1 : worker_check_name(*name, err);
}

/* Takes `body`, and adds what every answer has. */
static json_t *complete(const struct front *front, json_t *body)
{
    char stamp[API_STAMP_SIZE];
    gate_stamp(front->gate, stamp);
    json_object_set_new(body, "stamp", json_string(stamp));
    json_object_set_new(body, "resets_in_place",
                        json_boolean(front->backend->ops->resets_in_place));
    return body;
}

static int reply(const struct front *front, struct http_call *call, unsigned status, json_t *body,
                 struct error *err)
{
    cleanup_json json_t *whole = complete(front, body);
    return http_reply_json(call, status, whole, err);
}

/* Returns 1 with the name held, or 0 having replied. From then on keepalives flow, if the client
 * takes events, so that it can tell a slow backend from a controller that is gone. */
static int enter(const struct front *front, struct http_call *call, struct gate_pass *pass,
                 struct error *err)
{
    const char *stamp = http_query(call, "stamp");
    int entered = gate_enter(front->gate, pass, stamp ? stamp : "", err);
    if (entered == 0)
        return reply(front, call, API_STATUS_STALE_STAMP,
                     json_pack("{s:{s:s, s:s}}", "error", "code", "stale_stamp", "message",
                               "nothing was done; ask again with the stamp in this reply"),
                     err);
    if (entered > 0 && http_wants_events(call))
        http_events_begin(call);
    return entered;
}

static int finish(const struct front *front, struct http_call *call, json_t *body,
                  struct error *err)
{
    if (!http_wants_events(call))
        return reply(front, call, 200, body, err);
    json_object_set_new(body, "type", json_string("done"));
    http_event(call, complete(front, body));
    return 0;
}

static int read_order(const json_t *body, struct worker_order *order, struct error *err)
{
    if (json_field_string(body, "template", &order->template, err) < 0 ||
        json_field_string(body, "image", &order->image, err) < 0)
        return -1;
    if (strlen(order->image) >= WORKER_IMAGE_SIZE)
        return error_set(err, ERROR_INVALID, "an image's name may have at most %d bytes",
                         WORKER_IMAGE_SIZE - 1);
    order->revision = (uint64_t)json_get_integer(body, "revision");
    return template_check_name(order->template, err);
}

static int create_worker(void *context, struct http_call *call, struct error *err)
{
    const struct front *front = context;
    struct worker_order order = {.template = TEMPLATE_DEFAULT, .image = ""};
    cleanup_json json_t *body = NULL;
    struct door_secret secret;
    if (find_name(front, call, &order.name, err) < 0 || http_body_json(call, &body, err) < 0 ||
        read_order(body, &order, err) < 0 ||
        api_secret_of(front->settings, order.name, &secret, err) < 0)
        return -1;

    struct gate_pass pass = {.name = order.name, .creating = true};
    int result = enter(front, call, &pass, err);
    if (result <= 0)
        return result;
    struct door_verifier verifier = door_verifier_of(&secret);
    struct worker_address address = {0};
    result = front->backend->ops->create(front->backend, &order, verifier.text, &address, err);
    gate_leave(front->gate, &pass);
    if (result < 0)
        return -1;
    return finish(front, call, json_pack("{s:s, s:s}", "name", order.name, "address", address.text),
                  err);
}

static int delete_worker(void *context, struct http_call *call, struct error *err)
{
    const struct front *front = context;
    struct gate_pass pass = {0};
    int result = find_name(front, call, &pass.name, err) < 0 ? -1 : enter(front, call, &pass, err);
    if (result <= 0)
        return result;
    if (pass.behind) {
        /* This may call a slow create off. It proves nothing, since it may also overtake it. */
        front->backend->ops->remove(front->backend, pass.name, err);
        gate_await_turn(front->gate, &pass);
    }
    result = front->backend->ops->remove(front->backend, pass.name, err);
    gate_leave(front->gate, &pass);
    return result < 0 ? -1 : finish(front, call, json_object(), err);
}

static int list_workers(void *context, struct http_call *call, struct error *err)
{
    const struct front *front = context;
    cleanup_buf struct buf names = {0};
    if (check_deployment(front, call, err) < 0)
        return -1;
    gate_list(front->gate, &names);
    if (front->backend->ops->list(front->backend, &names, err) < 0 || buf_check(&names, err) < 0)
        return -1;

    cleanup_json json_t *seen = json_object();
    cleanup_json json_t *workers = json_array();
    for (size_t at = 0; at < names.length; at += strlen(names.data + at) + 1) {
        const char *name = names.data + at;
        if (!json_object_get(seen, name) && (json_object_set_new(seen, name, json_true()) < 0 ||
                                             json_array_append_new(workers, json_string(name)) < 0))
            return error_no_memory(err);
    }
    return reply(front, call, 200,
                 json_pack("{s:O, s:s}", "workers", workers, "revision", wire_revision()), err);
}

static int describe_templates(void *context, struct http_call *call, struct error *err)
{
    const struct front *front = context;
    struct controller_backend *backend = front->backend;
    const char *name = http_param(call, "name");
    name = name && *name ? name : NULL;
    json_t *found;
    if (check_deployment(front, call, err) < 0)
        return -1;
    if ((backend->ops->describe_templates
             ? backend->ops->describe_templates(backend, name, &found, err)
             : catalog_describe_pods(name, &found, err)) < 0)
        return -1;
    return reply(front, call, 200, json_pack("{s:o}", "found", found), err);
}

static int open_door(void *context, struct http_call *call, struct error *err)
{
    const struct front *front = context;
    const char *name;
    const char *protocol = http_header(call, "Upgrade");
    if (find_name(front, call, &name, err) < 0)
        return -1;
    if (!front->backend->ops->dial)
        return error_set(err, ERROR_GONE, "this backend's workers have addresses of their own");
    if (!protocol || strcmp(protocol, API_DOOR_PROTOCOL) != 0)
        return error_set(err, ERROR_INVALID, "a door needs `Upgrade: " API_DOOR_PROTOCOL "`");
    cleanup_close int guest = front->backend->ops->dial(front->backend, name, err);
    int replica = guest < 0 ? -1 : http_upgrade(call, API_DOOR_PROTOCOL, err);
    if (replica < 0)
        return -1;
    carry((const struct carry_end[]){{.socket = replica}, {.socket = guest}}, front->stopping);
    return 0;
}

static int report_health(void *context, struct http_call *call, struct error *err)
{
    (void)context;
    cleanup_json json_t *body = json_pack("{s:s}", "status", "ok");
    return http_reply_json(call, 200, body, err);
}

static const struct http_face face = {
    .routes =
        (const struct http_route[]){
            {"GET", "/healthz", HTTP_PUBLIC, report_health, HTTP_PLAIN},
            {"GET", API_TEMPLATES "/{name}", HTTP_ADMIN, describe_templates, HTTP_PLAIN},
            {"GET", API_TEMPLATES, HTTP_ADMIN, describe_templates, HTTP_PLAIN},
            {"GET", API_WORKERS, HTTP_ADMIN, list_workers, HTTP_PLAIN},
            {"PUT", API_WORKERS "/{name}", HTTP_ADMIN, create_worker, HTTP_EVENTS},
            {"DELETE", API_WORKERS "/{name}", HTTP_ADMIN, delete_worker, HTTP_EVENTS},
            {"GET", API_WORKERS "/{name}/door", HTTP_ADMIN, open_door, HTTP_STREAMS},
            {0},
        },
    .authorize = authorize,
};

static int serve(struct front *front, int *listener, SSL_CTX *certificate, struct error *err)
{
    struct http_config config = {.mounts = &front->mount,
                                 .body_max_bytes = BODY_MAX_BYTES,
                                 .max_connections = (unsigned)front->settings->max_connections,
                                 .quiet = true};
    door_tune(*listener);
    if (!certificate)
        return http_server_start(take_fd(listener), &config, &front->http, err);

    /* The server needs a plain socket too. This one is not on the network. */
    char name[HTTP_LOCAL_NAME_SIZE];
    int local = http_local_name(name, err) < 0 ? -1 : http_listen_locally(name, err);
    if (local < 0 || http_server_start(local, &config, &front->http, err) < 0)
        return -1;
    return http_server_add_tls(front->http, take_fd(listener), certificate, err);
}

static void front_free(struct front *front)
{
    http_server_stop(front->http);
    gate_close(front->gate);
    close(front->stopping);
    free(front);
}

int front_start(const struct settings *settings, struct controller_backend *backend, int listener,
                SSL_CTX *certificate, struct front **out, struct error *err)
{
    cleanup_close int owned = listener;
    cleanup_close int stopping = eventfd(0, EFD_CLOEXEC);
    if (stopping < 0)
        return error_errno(err, "make an eventfd");
    struct front *front = malloc(sizeof *front);
    if (!front)
        return error_no_memory(err);
    *front = (struct front){.settings = settings,
                            .backend = backend,
                            .stopping = take_fd(&stopping),
                            .mount = {&face, front}};
    if (gate_open(&front->gate, err) < 0 || serve(front, &owned, certificate, err) < 0) {
        front_free(front);
        return -1;
    }
    *out = front;
    return 0;
}

bool front_stop(struct front *front, int64_t deadline_ms)
{
    if (!front)
        return true;
    eventfd_write(front->stopping, 1);
    if (!http_server_await_idle(front->http, deadline_ms))
        return false;
    front_free(front);
    return true;
}
