/* One worker's outlet: taking its connections, and ending them. */
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/thread.h"
#include "base/util.h"
#include "egress/state.h"

#define RETRY_MS 50

int outlet_judge(const struct outlet *outlet, const struct target *target,
                 const struct address *address, bool is_own, struct error *err)
{
    const struct policy policy = {&outlet->egress->rules, &outlet->terms};
    if (outlet->shut)
        return error_set(err, ERROR_FORBIDDEN,
                         "Berth refused %s: this sandbox's own rules cannot be read; set them anew",
                         target->host);
    if (policy_judge_target(policy, target, err) < 0)
        return -1;
    return address ? policy_judge_address(policy, target, address, is_own, err) : 0;
}

/* Wakes its thread from any wait. With the mutex held. */
static void cut(struct connection *connection)
{
    connection->cut = true;
    eventfd_write(connection->cut_fd, 1);
    if (connection->stream)
        wire_stream_cut(connection->stream);
    if (connection->socket >= 0)
        shutdown(connection->socket, SHUT_RDWR);
}

/* Closing may have to wait for the channel, so it is done outside the mutex. */
static void close_shared(struct outlet *outlet, struct wire_stream **shared)
{
    pthread_mutex_lock(&outlet->mutex);
    struct wire_stream *stream = TAKE(*shared);
    pthread_mutex_unlock(&outlet->mutex);
    wire_stream_close(&stream);
}

static void connection_free(struct connection *connection)
{
    struct outlet *outlet = connection->outlet;
    close_shared(outlet, &connection->stream);
    SCOPED_LOCK(&outlet->mutex);
    LIST_REMOVE(connection, entry);
    close_fd(&connection->socket);
    close_fd(&connection->cut_fd);
    buf_free(&connection->client.link.input);
    buf_free(&connection->server.link.input);
    free(connection);
    outlet->egress->open--;
    outlet->count--;
    pthread_cond_broadcast(&outlet->changed);
}

static void *connection_main(void *connection)
{
    connection_serve(connection);
    connection_free(connection);
    return NULL;
}

static int take_place(struct outlet *outlet, struct error *err)
{
    struct egress *egress = outlet->egress;
    const struct settings *settings = egress->settings;
    if (outlet->count >= settings->egress_connections_per_sandbox)
        return error_set(err, ERROR_BUSY,
                         "Berth refused a connection: a sandbox may have %d open "
                         "(SANDBOX_EGRESS_CONNECTIONS_PER_SANDBOX)",
                         (int)settings->egress_connections_per_sandbox);
    if (egress->open++ >= settings->egress_connections) {
        egress->open--;
        return error_set(err, ERROR_BUSY,
                         "Berth refused a connection: all sandboxes together may have %d open "
                         "(SANDBOX_EGRESS_CONNECTIONS)",
                         (int)settings->egress_connections);
    }
    outlet->count++;
    return 0;
}

/* Makes a connection of the waiting stream. */
static int admit(struct outlet *outlet, struct connection **out, struct error *err)
{
    cleanup_free struct connection *connection = malloc(sizeof *connection);
    cleanup_close int cut_fd = eventfd(0, EFD_CLOEXEC);
    if (!connection || cut_fd < 0)
        return error_errno(err, "Berth could not take a connection");
    SCOPED_LOCK(&outlet->mutex);
    if (take_place(outlet, err) < 0)
        return -1;
    *connection = (struct connection){.outlet = outlet,
                                      .stream = TAKE(outlet->waiting),
                                      .cut_fd = take_fd(&cut_fd),
                                      .client = {{.carrier = &client_carrier}, connection},
                                      .server = {{.carrier = &server_carrier}, connection},
                                      .socket = -1};
    LIST_INSERT_HEAD(&outlet->connections, connection, entry);
    if (outlet->closing)
        cut(connection);
    *out = TAKE(connection);
    return 0;
}

static void take_connection(struct outlet *outlet)
{
    struct connection *connection;
    struct error err;
    if (admit(outlet, &connection, &err) < 0) {
        outlet_report(outlet, OUTCOME_LIMITED, &err);
        /* The guest closes as soon as it has passed that on. */
        connection_refuse(outlet->waiting, &err);
    } else if (thread_start(NULL, connection_main, connection, &err) < 0) {
        outlet_report(outlet, OUTCOME_LIMITED, &err);
        connection_free(connection);
    }
}

static int await_event(struct wire_stream *stream, int64_t deadline_ms, struct error *err)
{
    cleanup_buf struct buf message = {0};
    return message_expect(stream, MESSAGE_EVENT, FRAME_MAX_BYTES, &message, NULL, deadline_ms, err);
}

/* Opens the stream for the next connection, and waits until the guest has it. */
static int offer(struct outlet *outlet, struct error *err)
{
    int64_t deadline = clock_now_ms() + EGRESS_PATIENCE_MS;
    struct wire_stream *stream = NULL;
    int result =
        message_start(outlet->channel, MESSAGE_EGRESS, json_object(), &stream, deadline, err);
    pthread_mutex_lock(&outlet->mutex);
    outlet->waiting = stream;
    if (stream && outlet->closing)
        wire_stream_cut(stream);
    pthread_mutex_unlock(&outlet->mutex);
    if (result == 0 && await_event(stream, deadline, err) == 0)
        return 0;
    close_shared(outlet, &outlet->waiting);
    return -1;
}

static bool goes_on(struct outlet *outlet, bool after_a_pause)
{
    SCOPED_LOCK(&outlet->mutex);
    if (after_a_pause && !outlet->closing)
        clock_cond_wait(&outlet->changed, &outlet->mutex, clock_now_ms() + RETRY_MS);
    return !outlet->closing && wire_alive(outlet->channel);
}

/* A stream may be refused, or cut with all others, while the worker goes on. */
static void *acceptor_main(void *argument)
{
    struct outlet *outlet = argument;
    for (bool came = true; goes_on(outlet, !came);) {
        struct error err;
        came = (outlet->waiting || offer(outlet, &err) == 0) &&
               await_event(outlet->waiting, NO_DEADLINE, &err) == 0;
        if (came)
            take_connection(outlet);
        close_shared(outlet, &outlet->waiting);
    }
    return NULL;
}

static void outlet_free(struct outlet *outlet)
{
    wire_stream_close(&outlet->waiting);
    terms_free(&outlet->terms);
    pthread_cond_destroy(&outlet->changed);
    free(outlet);
}

int outlet_open(struct egress *egress, struct wire_channel *channel, const char *sandbox_id,
                const json_t *terms, struct outlet **out, struct error *err)
{
    if (!egress->rules.length)
        return 0;
    struct outlet *outlet = malloc(sizeof *outlet);
    if (!outlet)
        return error_no_memory(err);
    *outlet = (struct outlet){.egress = egress,
                              .channel = channel,
                              .sandbox_id = sandbox_id,
                              .mutex = PTHREAD_MUTEX_INITIALIZER};
    clock_cond_init(&outlet->changed);
    outlet_amend(outlet, terms);
    /* Before any code runs, or the guest would tell it that egress is off. If the worker is lost,
     * the caller's next operation finds that out. */
    offer(outlet, err);
    if (thread_start(&outlet->acceptor, acceptor_main, outlet, err) < 0) {
        outlet_free(outlet);
        return -1;
    }
    *out = outlet;
    return 0;
}

void outlet_amend(struct outlet *outlet, const json_t *terms)
{
    struct error why;
    SCOPED_LOCK(&outlet->mutex);
    terms_free(&outlet->terms);
    outlet->shut = terms_read(terms, &outlet->terms, &why) < 0;
    for (struct connection *each = LIST_FIRST(&outlet->connections); each;
         each = LIST_NEXT(each, entry)) {
        if (each->socket >= 0 && !each->cut &&
            outlet_judge(outlet, &each->target, &each->address, each->is_own, &why) < 0) {
            cut(each);
            outlet_report(outlet, OUTCOME_REFUSED, &why);
        }
    }
}

void outlet_close(struct outlet **pointer)
{
    struct outlet *outlet = TAKE(*pointer);
    if (!outlet)
        return;
    pthread_mutex_lock(&outlet->mutex);
    outlet->closing = true;
    pthread_cond_broadcast(&outlet->changed);
    if (outlet->waiting)
        wire_stream_cut(outlet->waiting);
    for (struct connection *each = LIST_FIRST(&outlet->connections); each;
         each = LIST_NEXT(each, entry))
        cut(each);
    pthread_mutex_unlock(&outlet->mutex);

    pthread_join(outlet->acceptor, NULL);
    pthread_mutex_lock(&outlet->mutex);
    while (outlet->count)
        pthread_cond_wait(&outlet->changed, &outlet->mutex);
    pthread_mutex_unlock(&outlet->mutex);
    outlet_free(outlet);
}
