/* A door that listens on TCP, as in a pod, with a crowd in front of it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* The guest is a program, and no library. */
#include "guest/door.c" /* NOLINT(bugprone-suspicious-include) */

#define PATIENCE_MS 60000
#define CROWD (2 * DOOR_MAX_WAITING)

static void close_stream(void *context, struct wire_stream *stream)
{
    (void)context;
    wire_stream_close(&stream);
}

static void *door_main(void *door)
{
    struct error ignored;
    door_serve(door, close_stream, NULL, &ignored);
    return NULL;
}

static int socket_at(uint32_t host)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(host)};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(fd, (struct sockaddr *)&address, sizeof address), 0);
    return fd;
}

static int visit(const struct door *door, uint32_t from)
{
    struct sockaddr address;
    assert_int_equal(getsockname(door->entrance, &address, &(socklen_t){sizeof address}), 0);
    int fd = socket_at(from);
    assert_int_equal(connect(fd, &address, sizeof address), 0);
    return fd;
}

static void strangers_displace_one_another_and_not_a_slow_replica(void **state)
{
    (void)state;
    const struct door_secret secret = {{1, 2, 3}};
    struct door door = {.entrance = socket_at(INADDR_LOOPBACK),
                        .verifier = door_verifier_of(&secret)};
    struct error err;
    pthread_t thread;
    assert_int_equal(listen(door.entrance, 2 * CROWD), 0);
    assert_int_equal(thread_start(&thread, door_main, &door, &err), 0);

    int replica = visit(&door, INADDR_LOOPBACK);
    int crowd[CROWD];
    /* A pod's workload can come from any address of its loopback. */
    for (uint32_t i = 0; i < CROWD; i++)
        crowd[i] = visit(&door, INADDR_LOOPBACK + 1 + i);
    int64_t deadline = clock_now_ms() + PATIENCE_MS;
    struct pollfd displaced = {.fd = crowd[CROWD - DOOR_MAX_WAITING], .events = POLLRDHUP};
    assert_int_equal(clock_poll(&displaced, 1, deadline), 1);

    struct wire_channel *channel = NULL;
    assert_int_equal(door_knock(replica, &secret, 7, deadline, &err), 0);
    assert_int_equal(wire_connect(replica, deadline, NULL, NULL, &channel, &err), 0);
    assert_int_equal(door.fence, 7);

    wire_close(channel);
    for (int i = 0; i < CROWD; i++)
        close(crowd[i]);
    shutdown(door.entrance, SHUT_RDWR);
    pthread_join(thread, NULL);
    close(door.entrance);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strangers_displace_one_another_and_not_a_slow_replica),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
