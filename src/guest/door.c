/* Hearing knocks, on the calling thread, and serving each admitted channel on a thread of its own.
 */
#include "guest/door.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/packet.h"
#include "base/thread.h"
#include "base/util.h"

#define SHORTAGE_PAUSE_MS 50

struct visitor {
    int socket;
    struct in6_addr origin;
    int64_t deadline_ms;
    size_t heard;
    char knock[DOOR_KNOCK_BYTES];
};

struct hall {
    struct door *door;
    void (*on_stream)(void *context, struct wire_stream *stream);
    void *context;
    struct visitor waiting[DOOR_MAX_WAITING]; /* the oldest first */
    size_t waiting_count;

    pthread_mutex_t mutex;
    pthread_cond_t changed;
    const struct tenant *tenant; /* the last to be admitted, until it has left */
    size_t serving;              /* channels that are read, or still have streams */
};

struct tenant {
    struct hall *hall;
    int socket;
};

/* Returns false if a later tenant has been admitted meanwhile. */
static bool move_in(const struct tenant *tenant)
{
    struct hall *hall = tenant->hall;
    int64_t deadline = clock_now_ms() + DOOR_HANDOVER_MS;
    SCOPED_LOCK(&hall->mutex);
    while (hall->tenant == tenant && hall->serving &&
           clock_cond_wait(&hall->changed, &hall->mutex, deadline))
        continue;
    hall->serving += hall->tenant == tenant;
    return hall->tenant == tenant;
}

static void *tenant_main(void *argument)
{
    cleanup_free struct tenant *tenant = argument;
    struct hall *hall = tenant->hall;
    bool served = move_in(tenant);
    if (served)
        wire_serve_out(tenant->socket, hall->on_stream, hall->context);

    SCOPED_LOCK(&hall->mutex);
    hall->serving -= served;
    if (hall->tenant == tenant)
        hall->tenant = NULL;
    close(tenant->socket);
    pthread_cond_broadcast(&hall->changed);
    return NULL;
}

/* Takes *socket, unless it is short of memory or threads. */
static void admit(struct hall *hall, int *socket, const struct door_ruling *ruling)
{
    SCOPED_LOCK(&hall->mutex);
    if (hall->tenant)
        shutdown(hall->tenant->socket, SHUT_RDWR);
    hall->tenant = NULL;
    pthread_cond_broadcast(&hall->changed);

    struct error ignored;
    struct tenant *tenant = malloc(sizeof *tenant);
    if (tenant)
        *tenant = (struct tenant){hall, *socket};
    if (!tenant || thread_start(NULL, tenant_main, tenant, &ignored) < 0) {
        free(tenant);
        return;
    }
    hall->tenant = tenant;
    /* The thread needs our mutex before it can greet. */
    door_answer(take_fd(socket), ruling);
}

static void dismiss(struct hall *hall, size_t index)
{
    struct visitor *visitor = &hall->waiting[index];
    close_fd(&visitor->socket);
    memmove(visitor, visitor + 1, (--hall->waiting_count - index) * sizeof *visitor);
    explicit_bzero(&hall->waiting[hall->waiting_count], sizeof *visitor);
}

/* Returns true once the visitor has been dealt with. */
static bool hear(struct hall *hall, struct visitor *visitor)
{
    ssize_t got = recv(visitor->socket, visitor->knock + visitor->heard,
                       DOOR_KNOCK_BYTES - visitor->heard, MSG_DONTWAIT);
    if (got <= 0)
        return got == 0 || (errno != EAGAIN && errno != EINTR);
    visitor->heard += (size_t)got;
    if (visitor->heard < DOOR_KNOCK_BYTES)
        return false;
    /* A knock that was given up on must not end the channel of a second try. */
    if (clock_poll(&(struct pollfd){.fd = visitor->socket, .events = POLLRDHUP}, 1, 0) != 0)
        return true;

    uint64_t fence = hall->door->fence;
    struct door_ruling ruling = door_judge(visitor->knock, &hall->door->verifier, &fence);
    hall->door->fence = fence;
    if (ruling.verdict == DOOR_ADMITTED)
        admit(hall, &visitor->socket, &ruling);
    else
        door_answer(visitor->socket, &ruling);
    return true;
}

static size_t most_dispensable(const struct hall *hall)
{
    size_t chosen = 0;
    for (size_t i = 0, most = 0; i < hall->waiting_count; i++) {
        size_t alike = 0;
        for (size_t j = i; j < hall->waiting_count; j++)
            alike += IN6_ARE_ADDR_EQUAL(&hall->waiting[i].origin, &hall->waiting[j].origin) != 0;
        if (alike > most) {
            most = alike;
            chosen = i;
        }
    }
    return chosen;
}

/* The workload can come from any address in 127.0.0.0/8, so all but the usual one count as one. */
static struct in6_addr origin_of(in_addr_t four)
{
    uint32_t host = ntohl(four);
    bool is_alias = host >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET && host != INADDR_LOOPBACK;
    return (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), is_alias ? 0 : four}};
}

/* These two leave visitor->socket alone if nobody could be let in just now. */
static int take_passed(int entrance, struct visitor *visitor, struct error *err)
{
    char byte;
    cleanup_fds struct packet_fds passed = {0};
    if (packet_receive(entrance, &byte, sizeof byte, &passed, NO_DEADLINE, err) < 0)
        return err->kind == ERROR_LOST ? -1 : 0;
    if (passed.count)
        visitor->socket = take_fd(&passed.fd[0]);
    return 0;
}

static int take_accepted(int entrance, struct visitor *visitor, struct error *err)
{
    union {
        struct sockaddr_in6 six;
        struct sockaddr_in four;
        struct sockaddr any;
    } peer = {0};
    visitor->socket = accept4(entrance, &peer.any, &(socklen_t){sizeof peer}, SOCK_CLOEXEC);
    if (visitor->socket < 0) {
        if (errno == EBADF || errno == EINVAL || errno == ENOTSOCK)
            return error_errno(err, "accept at the door");
        if (errno != EAGAIN && errno != ECONNABORTED)
            clock_poll(NULL, 0, clock_now_ms() + SHORTAGE_PAUSE_MS);
        return 0;
    }
    door_tune(visitor->socket);
    if (peer.any.sa_family == AF_INET6 && !IN6_IS_ADDR_V4MAPPED(&peer.six.sin6_addr))
        visitor->origin = peer.six.sin6_addr;
    else
        visitor->origin =
            origin_of(peer.any.sa_family == AF_INET ? peer.four.sin_addr.s_addr
                                                    : peer.six.sin6_addr.s6_addr32[3]);
    return 0;
}

static int receive_visitor(struct hall *hall, struct error *err)
{
    struct visitor visitor = {.socket = -1, .deadline_ms = clock_now_ms() + DOOR_KNOCK_PATIENCE_MS};
    if ((hall->door->passed ? take_passed : take_accepted)(hall->door->entrance, &visitor, err) < 0)
        return -1;
    if (visitor.socket < 0)
        return 0;
    if (hall->waiting_count == DOOR_MAX_WAITING)
        dismiss(hall, most_dispensable(hall));
    hall->waiting[hall->waiting_count++] = visitor;
    return 0;
}

static int attend(struct hall *hall, struct error *err)
{
    size_t count = hall->waiting_count;
    struct pollfd fds[DOOR_MAX_WAITING + 1];
    for (size_t i = 0; i < count; i++)
        fds[i] = (struct pollfd){.fd = hall->waiting[i].socket, .events = POLLIN};
    fds[count] = (struct pollfd){.fd = hall->door->entrance, .events = POLLIN};
    if (clock_poll(fds, count + 1, count ? hall->waiting[0].deadline_ms : NO_DEADLINE) < 0)
        return error_errno(err, "wait at the door");

    int64_t now = clock_now_ms();
    for (size_t i = 0, place = 0; i < count; i++) {
        struct visitor *visitor = &hall->waiting[place];
        if ((fds[i].revents && hear(hall, visitor)) || now >= visitor->deadline_ms)
            dismiss(hall, place);
        else
            place++;
    }
    return fds[count].revents ? receive_visitor(hall, err) : 0;
}

int door_serve(struct door *door, void (*on_stream)(void *context, struct wire_stream *stream),
               void *context, struct error *err)
{
    /* Static, because tenants use it until the process is gone. */
    static struct hall hall = {.mutex = PTHREAD_MUTEX_INITIALIZER};
    hall.door = door;
    hall.on_stream = on_stream;
    hall.context = context;
    clock_cond_init(&hall.changed);
    if (fcntl(door->entrance, F_SETFL, O_NONBLOCK) < 0)
        return error_errno(err, "open the door");
    while (attend(&hall, err) == 0)
        continue;
    return -1;
}
