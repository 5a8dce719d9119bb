/* A thread that listens on one channel, and subscribes again when its connection breaks. */
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "base/util.h"
#include "valkey/connection.h"

#define RETRY_MS 250
#define QUIET_MS 5000 /* after this long without a word, the server is asked for one */

struct valkey_subscription {
    const struct valkey_address *address;
    void (*on_message)(void *context, const char *message);
    void *context;
    int stop_fd;
    pthread_t thread;
    char channel[];
};

/* Returns false if the reply is an error. */
static bool deliver(struct valkey_subscription *subscription, const redisReply *reply)
{
    if (reply->type == REDIS_REPLY_ARRAY && reply->elements == 3) {
        const redisReply *last = reply->element[2];
        subscription->on_message(subscription->context,
                                 last->type == REDIS_REPLY_STRING ? last->str : NULL);
    }
    return reply->type != REDIS_REPLY_ERROR;
}

static bool deliver_buffered(struct valkey_subscription *subscription, redisContext *connection)
{
    for (;;) {
        cleanup_reply redisReply *reply = NULL;
        if (redisGetReplyFromReader(connection, (void **)&reply) != REDIS_OK)
            return false;
        if (!reply || !deliver(subscription, reply))
            return !reply;
    }
}

static bool ask(struct valkey_subscription *subscription, redisContext *connection,
                const char *command)
{
    struct error ignored;
    struct valkey_word words[] = {valkey_text(command), valkey_text(subscription->channel)};
    cleanup_reply redisReply *reply = valkey_exchange(connection, words, 2, &ignored);
    return reply && deliver(subscription, reply);
}

static void listen_on(struct valkey_subscription *subscription, redisContext *connection)
{
    bool sound = ask(subscription, connection, "SUBSCRIBE");
    while (sound && deliver_buffered(subscription, connection)) {
        struct pollfd fds[] = {{.fd = subscription->stop_fd, .events = POLLIN},
                               {.fd = connection->fd, .events = POLLIN}};
        int ready = clock_poll(fds, ARRAY_SIZE(fds), clock_now_ms() + QUIET_MS);
        if (ready < 0 || fds[0].revents)
            return;
        sound =
            ready ? redisBufferRead(connection) == REDIS_OK : ask(subscription, connection, "PING");
    }
}

static void *run(void *argument)
{
    struct valkey_subscription *subscription = argument;
    struct pollfd stop = {.fd = subscription->stop_fd, .events = POLLIN};
    do {
        struct error ignored; /* commands meet the same fault, and report it */
        redisContext *connection = NULL;
        if (valkey_connect(subscription->address, &connection, &ignored) == 0) {
            listen_on(subscription, connection);
            redisFree(connection);
            subscription->on_message(subscription->context, NULL);
        }
    } while (clock_poll(&stop, 1, clock_now_ms() + RETRY_MS) <= 0);
    return NULL;
}

int valkey_subscribe(struct valkey *valkey, const char *channel,
                     void (*on_message)(void *context, const char *message), void *context,
                     struct valkey_subscription **out, struct error *err)
{
    cleanup_close int stop_fd = eventfd(0, EFD_CLOEXEC);
    if (stop_fd < 0)
        return error_errno(err, "subscribe to Valkey");
    size_t size = strlen(channel) + 1;
    cleanup_free struct valkey_subscription *subscription = malloc(sizeof *subscription + size);
    if (!subscription)
        return error_no_memory(err);
    *subscription = (struct valkey_subscription){.address = valkey_address_of(valkey),
                                                 .on_message = on_message,
                                                 .context = context,
                                                 .stop_fd = stop_fd};
    memcpy(subscription->channel, channel, size);
    if (thread_start(&subscription->thread, run, subscription, err) < 0)
        return -1;
    take_fd(&stop_fd);
    *out = TAKE(subscription);
    return 0;
}

void valkey_unsubscribe(struct valkey_subscription *subscription)
{
    if (!subscription)
        return;
    eventfd_write(subscription->stop_fd, 1);
    pthread_join(subscription->thread, NULL);
    close(subscription->stop_fd);
    free(subscription);
}
