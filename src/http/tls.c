/* Accepting TLS connections, and carrying their bytes to the server and back. */
#include "http/tls.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/socket.h"
#include "base/thread.h"
#include "base/util.h"
#include "http/certificate.h"
#include "http/lobby.h"

#define HANDSHAKE_MS 10000
/* For the client to take the rest, once the server has closed or we are stopping. */
#define CLOSING_MS 60000
#define STOPPING_MS 1000
#define ACCEPT_RETRY_MS 100
#define RECORD_BYTES (16 * KIB)

struct tls_front {
    struct tls_config config;
    SSL_CTX *dialling; /* if there is no listener */
    int listener;
    int stop; /* an eventfd, readable for good once it is set */
    pthread_t acceptor;
    pthread_mutex_t mutex;
    pthread_cond_t emptied;
    unsigned connections;
    struct lobby lobby; /* A stranger here is shaking hands, or has been closed by the server. */
};

/* One direction. */
struct flow {
    char bytes[RECORD_BYTES];
    size_t length;
    bool ended;
};

/* In one that we have dialled, the `client` is the peer, and the `server` is our own end. */
struct connection {
    struct tls_front *front;
    SSL *tls;
    struct seat seat;
    int client;
    int server;
    short client_events; /* what each direction is waiting for */
    short server_events;
    struct flow in;
    struct flow out;
};

enum outcome {
    FAILED = -1,
    WAITING,
    MOVED
};

static enum outcome await_client(struct connection *connection, int result)
{
    int reason = SSL_get_error(connection->tls, result);
    if (reason != SSL_ERROR_WANT_READ && reason != SSL_ERROR_WANT_WRITE)
        return FAILED;
    connection->client_events |= reason == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
    return WAITING;
}

static enum outcome await_server(struct connection *connection, short event)
{
    connection->server_events = (short)(connection->server_events | event);
    return WAITING;
}

static bool shake_hands(struct connection *connection)
{
    int64_t deadline = clock_now_ms() + HANDSHAKE_MS;
    for (int result; (result = SSL_do_handshake(connection->tls)) != 1;) {
        connection->client_events = 0;
        if (await_client(connection, result) == FAILED)
            return false;
        struct pollfd fds[] = {{connection->client, connection->client_events, 0},
                               {connection->front->stop, POLLIN, 0}};
        if (clock_now_ms() >= deadline || clock_poll(fds, ARRAY_SIZE(fds), deadline) <= 0 ||
            fds[1].revents)
            return false;
    }
    return true;
}

static enum outcome carry_in(struct connection *connection)
{
    struct flow *flow = &connection->in;
    if (flow->ended)
        return WAITING;
    if (!flow->length) {
        int got = SSL_read(connection->tls, flow->bytes, sizeof flow->bytes);
        if (got <= 0 && SSL_get_error(connection->tls, got) != SSL_ERROR_ZERO_RETURN)
            return await_client(connection, got);
        flow->length = (size_t)MAX(got, 0);
        flow->ended = got <= 0;
    }
    if (flow->ended) {
        shutdown(connection->server, SHUT_WR);
        return MOVED;
    }
    ssize_t sent = send(connection->server, flow->bytes, flow->length, MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN)
        return await_server(connection, POLLOUT);
    /* What a server that has closed did not take is dropped. Its reply is still to go out. */
    flow->length -= sent < 0 ? flow->length : (size_t)sent;
    memmove(flow->bytes, flow->bytes + MAX(sent, 0), flow->length);
    return MOVED;
}

static enum outcome carry_out(struct connection *connection)
{
    struct flow *flow = &connection->out;
    if (flow->ended)
        return WAITING;
    if (!flow->length) {
        ssize_t got = recv(connection->server, flow->bytes, sizeof flow->bytes, 0);
        if (got < 0 && errno == EAGAIN)
            return await_server(connection, POLLIN);
        flow->length = (size_t)MAX(got, 0);
    }
    int result = flow->length ? SSL_write(connection->tls, flow->bytes, (int)flow->length)
                              : SSL_shutdown(connection->tls);
    if (result < 0 || (result == 0 && flow->length))
        return await_client(connection, result);
    flow->ended = !flow->length;
    if (flow->ended)
        shutdown(connection->client, SHUT_WR);
    flow->length = 0;
    return MOVED;
}

/* It reads on after the server has closed: to close a socket with unread data resets it, and the
 * client would lose the end of the reply. */
static void carry(struct connection *connection)
{
    int64_t deadline = NO_DEADLINE;
    bool stopping = false;
    while (!(connection->out.ended && (connection->in.ended || stopping)) &&
           clock_now_ms() < deadline) {
        connection->client_events = connection->server_events = 0;
        enum outcome in = carry_in(connection);
        enum outcome out = in == FAILED ? FAILED : carry_out(connection);
        if (out == FAILED)
            return;

        /* A hang-up is reported for good, so it is asked for only until it has been seen. */
        bool closing = deadline != NO_DEADLINE;
        bool client_matters = connection->client_events || !connection->out.ended;
        struct pollfd fds[] = {
            {client_matters ? connection->client : -1, connection->client_events, 0},
            {closing && !connection->server_events ? -1 : connection->server,
             connection->server_events, 0},
            {stopping ? -1 : connection->front->stop, POLLIN, 0}};
        if (clock_poll(fds, ARRAY_SIZE(fds), in == MOVED || out == MOVED ? 0 : deadline) < 0 ||
            (fds[0].revents && !connection->client_events))
            return;
        if (!closing && fds[1].revents & POLLHUP) {
            deadline = clock_now_ms() + (connection->front->dialling ? STOPPING_MS : CLOSING_MS);
            lobby_doubt(&connection->front->lobby, &connection->seat);
        }
        if (fds[2].revents) {
            stopping = true;
            deadline = clock_now_ms() + STOPPING_MS;
            shutdown(connection->server, SHUT_RDWR);
        }
    }
}

static void serve(struct connection *connection)
{
    const struct tls_config *config = &connection->front->config;
    int plain;
    struct error ignored;
    struct sockaddr_storage address;
    struct sockaddr *client = (struct sockaddr *)&address;
    socklen_t size = sizeof address;
    setsockopt(connection->client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (getpeername(connection->client, client, &size) < 0 ||
        !(connection->tls = SSL_new(config->certificate)))
        return;
    SSL_set_accept_state(connection->tls);
    if (SSL_set_fd(connection->tls, connection->client) != 1 || !shake_hands(connection) ||
        !lobby_vouch(&connection->front->lobby, &connection->seat) ||
        socket_pair(SOCK_STREAM | SOCK_NONBLOCK, &connection->server, &plain, &ignored) < 0)
        return;
    config->on_connection(config->context, plain, client, size);
    carry(connection);
}

static void connection_free(struct connection **pointer)
{
    struct connection *connection = TAKE(*pointer);
    if (!connection)
        return;
    lobby_leave(&connection->front->lobby, &connection->seat);
    SSL_free(connection->tls);
    close_fd(&connection->client);
    close_fd(&connection->server);
    free(connection);
}

static void *connection_main(void *argument)
{
    struct connection *connection = argument;
    struct tls_front *front = connection->front;
    (front->dialling ? carry : serve)(connection);
    connection_free(&connection);
    /* Left to the thread's end, it could meet OpenSSL's own tidying at exit. */
    OPENSSL_thread_stop();

    SCOPED_LOCK(&front->mutex);
    if (--front->connections == 0)
        pthread_cond_broadcast(&front->emptied);
    return NULL;
}

static void start_connection(struct tls_front *front, int client)
{
    struct error ignored;
    SCOPED_LOCK(&front->mutex);
    bool has_room = front->connections < front->config.max_connections + LOBBY_SPARE;
    struct connection *connection = has_room ? malloc(sizeof *connection) : NULL;
    if (!connection) {
        close(client);
        return;
    }
    *connection = (struct connection){.front = front, .client = client, .server = -1};
    if (lobby_enter(&front->lobby, &connection->seat, client) &&
        thread_start(NULL, connection_main, connection, &ignored) == 0)
        front->connections++;
    else
        connection_free(&connection);
}

int tls_front_dial(struct tls_front *front, int socket, const char *fingerprint, struct error *err)
{
    cleanup_close int owned = socket;
    __attribute__((cleanup(connection_free))) struct connection *connection =
        malloc(sizeof *connection);
    if (!connection)
        return error_no_memory(err);
    *connection = (struct connection){
        .front = front, .tls = SSL_new(front->dialling), .client = take_fd(&owned), .server = -1};
    if (!connection->tls || SSL_set_fd(connection->tls, socket) != 1)
        return error_no_memory(err);
    SSL_set_connect_state(connection->tls);
    if (!shake_hands(connection))
        return error_set(err, ERROR_UNAVAILABLE, "the TLS handshake failed");
    char shown[FINGERPRINT_SIZE];
    certificate_fingerprint(SSL_get0_peer_certificate(connection->tls), shown);
    if (!*shown || strcmp(shown, fingerprint) != 0)
        return error_set(err, ERROR_UNAVAILABLE, "it shows another certificate than it announced");

    cleanup_close int plain = -1;
    if (socket_pair(SOCK_STREAM | SOCK_NONBLOCK, &connection->server, &plain, err) < 0)
        return -1;
    SCOPED_LOCK(&front->mutex);
    if (thread_start(NULL, connection_main, connection, err) < 0)
        return -1;
    connection = NULL;
    front->connections++;
    return take_fd(&plain);
}

static void *acceptor_main(void *argument)
{
    struct tls_front *front = argument;
    struct pollfd fds[] = {{front->stop, POLLIN, 0}, {front->listener, POLLIN, 0}};
    while (!fds[0].revents) {
        int client = accept4(front->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (client >= 0)
            start_connection(front, client);
        /* With no descriptor to spare the listener stays readable, and we would spin. */
        if (client < 0 && errno != EAGAIN && errno != ECONNABORTED)
            clock_poll(fds, 1, clock_now_ms() + ACCEPT_RETRY_MS);
        else
            clock_poll(fds, ARRAY_SIZE(fds), NO_DEADLINE);
    }
    return NULL;
}

int tls_front_start(int listener, const struct tls_config *config, struct tls_front **out,
                    struct error *err)
{
    cleanup_close int owned = listener;
    cleanup_close int stop = eventfd(0, EFD_CLOEXEC);
    cleanup_free struct tls_front *front = malloc(sizeof *front);
    if (!front || stop < 0 || (listener >= 0 && fcntl(listener, F_SETFL, O_NONBLOCK) < 0))
        return error_errno(err, "prepare for TLS connections");
    *front = (struct tls_front){.config = *config,
                                .listener = listener,
                                .stop = stop,
                                .mutex = PTHREAD_MUTEX_INITIALIZER,
                                .emptied = PTHREAD_COND_INITIALIZER};
    lobby_init(&front->lobby, config->max_connections);
    if (listener < 0 && !(front->dialling = SSL_CTX_new(TLS_client_method())))
        return error_no_memory(err);
    if (listener >= 0 && thread_start(&front->acceptor, acceptor_main, front, err) < 0)
        return -1;
    take_fd(&owned);
    take_fd(&stop);
    *out = TAKE(front);
    return 0;
}

void tls_front_stop(struct tls_front *front)
{
    if (!front)
        return;
    eventfd_write(front->stop, 1);
    if (!front->dialling)
        pthread_join(front->acceptor, NULL);
    close_fd(&front->listener);
    pthread_mutex_lock(&front->mutex);
    while (front->connections)
        pthread_cond_wait(&front->emptied, &front->mutex);
    pthread_mutex_unlock(&front->mutex);
    close(front->stop);
    SSL_CTX_free(front->dialling);
    free(front);
}
