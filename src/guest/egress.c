/* Taking connections on the sandbox's loopback, and handing each to a stream or refusing it. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/socket.h"
#include "base/thread.h"
#include "base/util.h"
#include "guest/guest.h"
#include "wire/dial.h"

#define BACKLOG 256
#define ACCEPT_RETRY_US 100000
#define REQUEST_WAIT_MS 200

#define EGRESS_IS_OFF                                                                         \
    "Berth refused a connection: sandboxes have no network access. The operator can allow "   \
    "hosts with `berth serve --allow pypi,npm,example.org` (SANDBOX_ALLOW), or every public " \
    "one with SANDBOX_ALLOW_INTERNET=true"

static void remember(struct egress_port *port, const char *text)
{
    SCOPED_LOCK(&port->mutex);
    char **slot = &port->refusals[port->refusal_count++ % EGRESS_REFUSALS_KEPT];
    free(*slot);
    *slot = strdup(text);
}

uint64_t egress_mark(struct egress_port *port)
{
    SCOPED_LOCK(&port->mutex);
    return port->refusal_count;
}

static json_t *refusals_since(struct egress_port *port, uint64_t mark)
{
    SCOPED_LOCK(&port->mutex);
    uint64_t count = MIN(port->refusal_count - mark, EGRESS_REFUSALS_KEPT);
    json_t *texts = count ? json_object() : NULL;
    for (; count; count--)
        json_object_set_new(texts,
                            port->refusals[(port->refusal_count - count) % EGRESS_REFUSALS_KEPT],
                            json_true());
    return texts;
}

void egress_tell(struct egress_port *port, uint64_t mark, struct wire_stream *stream)
{
    cleanup_json json_t *texts = refusals_since(port, mark);
    const char *text;
    json_t *value;
    json_object_foreach (texts, text, value)
        message_send_notice(stream, "%s.", text);
}

/* The reason goes in the status line too, which is all that Python shows of a refused tunnel. */
static void refuse(struct egress_port *port, int client, const struct error *why)
{
    int status = why->kind == ERROR_FORBIDDEN ? 403
                 : why->kind == ERROR_INVALID ? 400
                 : why->kind == ERROR_BUSY    ? 503
                 : why->kind == ERROR_TIMEOUT ? 504
                                              : 502;
    cleanup_buf struct buf reply = {0};
    buf_printf(&reply,
               "HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
               "Connection: close\r\n\r\n%s\n",
               status, why->message, strlen(why->message) + 1, why->message);
    remember(port, why->message);
    send(client, reply.data, reply.length, MSG_NOSIGNAL);
    socket_linger(client, clock_now_ms() + REQUEST_WAIT_MS);
}

/* With the mutex held. Returns -1 if there is none. */
static int take_offer(struct egress_port *port)
{
    eventfd_t ignored;
    eventfd_read(port->offered_fd, &ignored);
    pthread_cond_signal(&port->taken);
    return take_fd(&port->offer);
}

/* Returns the connection if no stream took it, and otherwise -1. */
static int offer(struct egress_port *port, int client, struct error *why)
{
    int64_t deadline = clock_now_ms() + EGRESS_PATIENCE_MS;
    SCOPED_LOCK(&port->mutex);
    error_format(why, ERROR_FORBIDDEN, EGRESS_IS_OFF);
    if (!port->served)
        return client;
    error_format(why, ERROR_BUSY,
                 "Berth's proxy does not answer: the service is busy, or no longer has "
                 "SANDBOX_ALLOW");
    port->offer = client;
    eventfd_write(port->offered_fd, 1);
    while (port->offer >= 0 && clock_cond_wait(&port->taken, &port->mutex, deadline))
        continue;
    return take_offer(port);
}

static void *listener_main(void *argument)
{
    struct egress_port *port = argument;
    for (;;) {
        struct error why;
        cleanup_close int client =
            accept4(port->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (client < 0)
            usleep(ACCEPT_RETRY_US);
        else if ((client = offer(port, client, &why)) >= 0)
            refuse(port, client, &why);
    }
    return NULL;
}

int egress_listen(struct egress_port *port, struct error *err)
{
    const struct sockaddr_in address = {.sin_family = AF_INET,
                                        .sin_port = htons(EGRESS_PORT),
                                        .sin_addr = {htonl(INADDR_LOOPBACK)}};
    *port = (struct egress_port){.listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0),
                                 .offered_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                 .mutex = PTHREAD_MUTEX_INITIALIZER,
                                 .offer = -1};
    clock_cond_init(&port->taken);
    if (port->listener < 0 || port->offered_fd < 0)
        return error_errno(err, "make the proxy's socket");
    /* A pod's last guest may have left connections in TIME_WAIT. */
    setsockopt(port->listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    setsockopt(port->listener, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (bind(port->listener, (const struct sockaddr *)&address, sizeof address) < 0 ||
        listen(port->listener, BACKLOG) < 0) {
        close_fd(&port->listener);
        return 0;
    }
    return thread_start(NULL, listener_main, port, err);
}

/* Some versions of Node take longer to start with this and print a warning, so it is set only where
 * it is of use. Other threads may be reading the old array, which therefore stays as it is. */
static void have_node_use_the_proxy(void)
{
    size_t count = 0;
    while (environ[count])
        count++;
    char **longer = getenv("NODE_USE_ENV_PROXY") ? NULL : calloc(count + 2, sizeof *longer);
    if (!longer)
        return;
    memcpy(longer, environ, count * sizeof *longer);
    longer[count] = "NODE_USE_ENV_PROXY=1";
    __atomic_store_n(&environ, longer, __ATOMIC_RELEASE);
}

static void note_service(struct egress_port *port)
{
    SCOPED_LOCK(&port->mutex);
    if (!port->served)
        have_node_use_the_proxy();
    port->served = true;
}

/* Returns -1 if the stream ends first. */
static int await_client(struct egress_port *port, struct wire_stream *stream)
{
    for (;;) {
        struct pollfd fds[] = {{wire_stream_fd(stream), POLLIN, 0}, {port->offered_fd, POLLIN, 0}};
        if (clock_poll(fds, ARRAY_SIZE(fds), NO_DEADLINE) < 0 || fds[0].revents)
            return -1;
        SCOPED_LOCK(&port->mutex);
        if (port->offer >= 0)
            return take_offer(port);
    }
}

int guest_egress(struct guest *guest, struct wire_stream *stream, json_t *request,
                 struct error *err)
{
    (void)request;
    struct egress_port *port = &guest->egress;
    note_service(port);
    if (message_send_json(stream, MESSAGE_EVENT, json_object(), NO_DEADLINE, err) < 0)
        return -1;
    cleanup_close int client = await_client(port, stream);
    if (client < 0)
        return 0;

    cleanup_buf struct buf to_stream = {0};
    cleanup_buf struct buf to_socket = {0};
    struct error refusal = {.message = ""};
    const struct dial_bridge bridge = {.stream = stream,
                                       .socket = client,
                                       .to_stream = &to_stream,
                                       .to_socket = &to_socket,
                                       .refusal = &refusal};
    if (message_send_json(stream, MESSAGE_EVENT, json_object(), NO_DEADLINE, err) == 0 &&
        dial_carry(&bridge, err) == 0)
        return message_send_json(stream, MESSAGE_DONE, json_object(), NO_DEADLINE, err);
    if (*refusal.message)
        refuse(port, client, &refusal);
    else /* A reset, so that a reply which was cut short does not pass for a whole one. */
        setsockopt(client, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    return -1;
}
