/* The controller at SANDBOX_CONTROLLER_URL, and the doors of its workers. */
#include <fcntl.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/socket.h"
#include "base/util.h"
#include "controller/catalog.h"
#include "controller/client_ops.h"
#include "controller/front_client.h"
#include "controller/launch.h"
#include "http/url.h"

struct shared {
    struct controller base;
    struct front_client remote;
};

static struct front_client *remote_of(struct controller *controller)
{
    return &((struct shared *)controller)->remote;
}

static int connect_in_time(const struct addrinfo *to, struct error *err)
{
    cleanup_close int fd = socket_begin_connect(to->ai_addr, to->ai_addrlen, err);
    if (fd < 0 || socket_await_connect(fd, -1, clock_now_ms() + FRONT_PATIENCE_MS, err) < 0)
        return -1;
    door_tune(fd);
    return fcntl(fd, F_SETFL, 0) < 0 ? error_errno(err, "connect") : take_fd(&fd);
}

/* The address is IPV4:PORT or [IPV6]:PORT. */
static int connect_directly(struct worker_address address, struct error *err)
{
    char *host = address.text;
    char *colon = strrchr(host, ':');
    if (colon)
        *colon = '\0';
    if (colon && *host == '[' && colon[-1] == ']') {
        host++;
        colon[-1] = '\0';
    }
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM,
                             .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV};
    struct addrinfo *found;
    if (!colon || getaddrinfo(host, colon + 1, &hints, &found) != 0)
        return error_set(err, ERROR_LOST, "that is not an IP address and a port");
    int fd = connect_in_time(found, err);
    freeaddrinfo(found);
    return fd;
}

static int list(struct controller *controller, struct buf *names, struct error *err)
{
    cleanup_json json_t *answer = NULL;
    if (front_ask(remote_of(controller), "GET", NULL, NULL, &answer, err) < 0)
        return -1;
    const json_t *workers = json_object_get(answer, "workers");
    if (!json_is_array(workers))
        return error_set(err, ERROR_LOST, "the controller's list is malformed");
    for (size_t i = 0; i < json_array_size(workers); i++) {
        const char *name = json_c_string(json_array_get(workers, i));
        if (!name || worker_check_name(name, err) < 0)
            return error_set(err, ERROR_LOST, "the controller's list is malformed");
        buf_append(names, name, strlen(name) + 1);
    }
    return buf_check(names, err);
}

static bool is_known_to_be_gone(struct controller *controller, const char *name)
{
    cleanup_buf struct buf names = {0};
    struct error ignored;
    if (list(controller, &names, &ignored) < 0)
        return false;
    for (size_t at = 0; at < names.length; at += strlen(names.data + at) + 1)
        if (strcmp(names.data + at, name) == 0)
            return false;
    return true;
}

static int reach_door(struct controller *controller, const char *name,
                      const struct worker_address *address, struct error *err)
{
    bool carried = strcmp(address->text, API_ADDRESS_CARRIED) == 0;
    int socket = carried ? front_open_door(remote_of(controller), name, err)
                         : connect_directly(*address, err);
    if (socket >= 0)
        return socket;
    /* A pod that was deleted looks like one that is cut off. */
    if (!carried && is_known_to_be_gone(controller, name))
        return error_set(err, ERROR_GONE, "it has been deleted");
    if (err->kind != ERROR_GONE && err->kind != ERROR_TIMEOUT)
        err->kind = ERROR_LOST;
    return -1;
}

static int dial(struct controller *controller, const char *name,
                const struct worker_address *address, uint64_t fence, struct error *err)
{
    struct door_secret secret;
    if (worker_check_name(name, err) < 0 ||
        api_secret_of(remote_of(controller)->settings, name, &secret, err) < 0)
        return -1;
    cleanup_close int socket = reach_door(controller, name, address, err);
    if (socket >= 0 &&
        door_knock(socket, &secret, fence, clock_now_ms() + FRONT_PATIENCE_MS, err) == 0)
        return take_fd(&socket);
    /* Another revision is no fault of the request that needed the worker. */
    if (err->kind == ERROR_INVALID)
        err->kind = ERROR_UNAVAILABLE;
    if (strcmp(address->text, API_ADDRESS_CARRIED) == 0)
        return error_wrap(err, "worker %s", name);
    return error_wrap(err, "worker %s at %s", name, address->text);
}

static int remove_worker(struct controller *controller, const char *name, struct error *err)
{
    cleanup_json json_t *answer = NULL;
    if (worker_check_name(name, err) < 0)
        return -1;
    return front_ask(remote_of(controller), "DELETE", name, NULL, &answer, err);
}

static int create(struct controller *controller, const struct worker_order *order,
                  struct worker_address *address, struct error *err)
{
    if (worker_check_name(order->name, err) < 0)
        return -1;
    cleanup_json json_t *answer = NULL;
    cleanup_json json_t *body = json_pack(
        "{s:o, s:I, s:o}", "template", json_ctext(order->template), "revision",
        (json_int_t)order->revision, "image", json_ctext(order->image ? order->image : ""));
    if (!body)
        return error_no_memory(err);
    if (front_ask(remote_of(controller), "PUT", order->name, body, &answer, err) < 0)
        return -1;
    snprintf(address->text, sizeof address->text, "%s", json_get_text(answer, "address"));

    int socket = dial(controller, order->name, address, order->fence, err);
    if (socket >= 0 || err->kind == ERROR_LOST || err->kind == ERROR_TIMEOUT ||
        err->kind == ERROR_CONFLICT)
        return socket;
    /* Any other error promises that there is no worker. */
    struct error ignored;
    err->kind =
        remove_worker(controller, order->name, &ignored) == 0 ? ERROR_UNAVAILABLE : ERROR_LOST;
    return -1;
}

static bool resets_in_place(const struct controller *controller)
{
    return ((const struct shared *)controller)->remote.resets_in_place;
}

static int describe_templates(struct controller *controller, const char *name, json_t **out,
                              struct error *err)
{
    /* Pods have nothing that could change, so their calls need not wait for the controller. */
    if (resets_in_place(controller))
        return catalog_describe_pods(name, out, err);
    cleanup_json json_t *answer = NULL;
    if (front_ask_templates(remote_of(controller), name, &answer, err) < 0)
        return -1;
    *out = json_incref(json_object_get(answer, "found"));
    return *out ? 0 : error_set(err, ERROR_LOST, "the controller's answer is malformed");
}

static void stop(struct controller *controller)
{
    free(controller);
}

static int check_url(const char *url, struct error *err)
{
    const char *host = url_authority(url);
    if (!host || strpbrk(host, "@?# \t\r\n"))
        return error_set(err, ERROR_INVALID,
                         "SANDBOX_CONTROLLER_URL must look like http://HOST:7711 or "
                         "https://HOST:7711, with no password or query");
    return 0;
}

int controller_connect(const struct settings *settings, struct controller **out, struct error *err)
{
    static const struct controller_ops ops = {
        create, remove_worker, list, describe_templates, stop, dial, resets_in_place};
    if (check_url(settings->controller_url, err) < 0 || api_check_token(settings, err) < 0)
        return -1;
    struct shared *shared = malloc(sizeof *shared);
    if (!shared)
        return error_no_memory(err);
    *shared =
        (struct shared){{&ops, -1}, {.settings = settings, .mutex = PTHREAD_MUTEX_INITIALIZER}};
    *out = &shared->base;
    return 0;
}

int controller_survey(struct controller *controller, struct controller_survey *out,
                      struct error *err)
{
    cleanup_json json_t *answer = NULL;
    if (front_ask(remote_of(controller), "GET", NULL, NULL, &answer, err) < 0)
        return -1;
    out->workers = json_array_size(json_object_get(answer, "workers"));
    snprintf(out->revision, sizeof out->revision, "%s", json_get_text(answer, "revision"));
    return 0;
}
