/* Connecting within a deadline, on loopback. */
#include <netinet/in.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/eventfd.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/socket.h"
#include "base/util.h"

#define PATIENCE_MS 60000

/* It has a port, and does not listen yet. */
static int bind_loopback(struct sockaddr_in *address)
{
    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_true(fd >= 0 && bind(fd, (struct sockaddr *)address, sizeof *address) == 0 &&
                getsockname(fd, (struct sockaddr *)address, &(socklen_t){sizeof *address}) == 0);
    return fd;
}

static int dial(const struct sockaddr_in *address, int cancel_fd, int64_t wait_ms,
                struct error *err)
{
    cleanup_close int fd =
        socket_begin_connect((const struct sockaddr *)address, sizeof *address, err);
    if (fd < 0 || socket_await_connect(fd, cancel_fd, clock_now_ms() + wait_ms, err) < 0)
        return -1;
    return take_fd(&fd);
}

static void a_closed_port_is_told_by_its_errnum(void **state)
{
    (void)state;
    struct sockaddr_in address;
    struct error err;
    int closed = bind_loopback(&address);
    assert_int_equal(dial(&address, -1, PATIENCE_MS, &err), -1);
    assert_int_equal(err.errnum, ECONNREFUSED);
    close(closed);
}

static void the_wait_for_a_full_server_ends_at_the_deadline_or_when_cancelled(void **state)
{
    (void)state;
    struct sockaddr_in address;
    struct error err;
    cleanup_close int server = bind_loopback(&address);
    assert_int_equal(listen(server, 0), 0);
    cleanup_close int first = dial(&address, -1, PATIENCE_MS, &err);
    assert_true(first >= 0);
    assert_int_equal(poll(&(struct pollfd){server, POLLIN, 0}, 1, PATIENCE_MS), 1);

    assert_int_equal(dial(&address, -1, 20, &err), -1);
    assert_int_equal(err.kind, ERROR_TIMEOUT);
    cleanup_close int cancel = eventfd(1, EFD_CLOEXEC);
    assert_int_equal(dial(&address, cancel, PATIENCE_MS, &err), -1);
    assert_int_equal(err.kind, ERROR_CANCELLED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_closed_port_is_told_by_its_errnum),
        cmocka_unit_test(the_wait_for_a_full_server_ends_at_the_deadline_or_when_cancelled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
