/* The pool with its real threads and channels. The controller_ functions here take the place
 * of the client's at link time, so that creates can be made to fail or hang. */
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/settings.h"
#include "base/util.h"
#include "controller/client.h"
#include "pool/admin.h"
#include "scratch.h"
#include "wire/channel.h"
#include "wire/frame.h"

#define GUESTS_MAX 16
#define PATIENCE_MS 20000
#define CROWD 64

#define AWAIT(condition)                                              \
    for (int64_t end = clock_now_ms() + PATIENCE_MS; !(condition);) { \
        assert_true(clock_now_ms() < end);                            \
        usleep(1000);                                                 \
    }

struct guest {
    char name[WORKER_NAME_SIZE]; /* empty for a free slot */
    int fd;
};

struct controller {
    pthread_mutex_t mutex;
    struct guest guests[GUESTS_MAX];
    atomic_int alive, most_alive, creates;
    atomic_bool refuse, mute, lose_one_reply;
};

struct fixture {
    struct controller controller;
    struct settings settings;
    struct scratch scratch;
    struct pool *pool;
    struct error err;
    atomic_int served, refused;
};

static struct guest *find_guest(struct controller *controller, const char *name)
{
    for (size_t i = 0; i < GUESTS_MAX; i++) {
        if (strcmp(controller->guests[i].name, name) == 0)
            return &controller->guests[i];
    }
    return NULL;
}

int controller_create(struct controller *controller, const struct worker_order *order,
                      struct worker_address *address, struct error *err)
{
    const char *name = order->name, *template = order->template;
    *address = (struct worker_address){0};
    SCOPED_LOCK(&controller->mutex);
    struct guest *guest = find_guest(controller, "");
    int fds[2];
    if (controller->refuse || !guest || strcmp(template, DEFAULT_TEMPLATE) != 0)
        return error_set(err, ERROR_INTERNAL, "the disk is full");
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0)
        return error_errno(err, "socketpair");
    cleanup_close int ours = fds[0];
    guest->fd = fds[1];
    snprintf(guest->name, sizeof guest->name, "%s", name);
    if (++controller->alive > controller->most_alive)
        controller->most_alive++;

    uint8_t hello[FRAME_HEADER_BYTES + 4];
    frame_encode(&(struct frame_header){.length = 4, .type = FRAME_HELLO}, hello);
    frame_put_u32(hello + FRAME_HEADER_BYTES, WIRE_VERSION);
    if (!controller->mute && io_write_all(guest->fd, hello, sizeof hello, err) < 0)
        return -1;
    controller->creates++;
    if (atomic_exchange(&controller->lose_one_reply, false))
        return error_set(err, ERROR_LOST, "no reply");
    return take_fd(&ours);
}

int controller_delete(struct controller *controller, const char *name, struct error *err)
{
    (void)err;
    SCOPED_LOCK(&controller->mutex);
    struct guest *guest = find_guest(controller, name);
    if (guest) {
        close_fd(&guest->fd);
        guest->name[0] = '\0';
        controller->alive--;
    }
    return 0;
}

int controller_list(struct controller *controller, struct buf *names, struct error *err)
{
    SCOPED_LOCK(&controller->mutex);
    for (size_t i = 0; i < GUESTS_MAX; i++) {
        const char *name = controller->guests[i].name;
        buf_append(names, name, name[0] ? strlen(name) + 1 : 0);
    }
    return buf_check(names, err);
}

bool controller_is_shared(const struct controller *controller)
{
    (void)controller;
    return false;
}

bool controller_resets_in_place(const struct controller *controller)
{
    (void)controller;
    return false;
}

int controller_dial(struct controller *controller, const char *name,
                    const struct worker_address *address, uint64_t fence, struct error *err)
{
    (void)controller, (void)name, (void)address, (void)fence;
    return error_set(err, ERROR_GONE, "no door");
}

int controller_reset(struct controller *controller, const struct worker_order *order,
                     const struct worker_address *address, struct error *err)
{
    return controller_dial(controller, order->name, address, order->fence, err);
}

static void kill_guests(struct controller *controller)
{
    SCOPED_LOCK(&controller->mutex);
    for (size_t i = 0; i < GUESTS_MAX; i++) {
        if (controller->guests[i].name[0])
            close_fd(&controller->guests[i].fd);
    }
}

static void open_pool(struct fixture *f, int64_t minimum, int64_t ceiling)
{
    f->settings.warm_pool_min = minimum;
    f->settings.pool_max_allocated = ceiling;
    f->settings.pool_target_idle = 0;
    assert_int_equal(pool_open(&f->controller, &f->settings, f->scratch.records, &f->pool, &f->err),
                     0);
}

static int acquire(struct fixture *f, struct lease **lease)
{
    return pool_acquire(f->pool, &(struct pool_request){.cancel_fd = -1}, lease, &f->err);
}

/* `group` may be NULL. */
static json_int_t status_of(struct fixture *f, const char *group, const char *name)
{
    cleanup_json json_t *status = NULL;
    assert_int_equal(pool_status(f->pool, &status, &f->err), 0);
    json_t *value = json_object_get(group ? json_object_get(status, group) : status, name);
    assert_true(json_is_integer(value));
    return json_integer_value(value);
}

static void *call_repeatedly(void *argument)
{
    struct fixture *f = argument;
    for (int i = 0; i < 20; i++) {
        struct error err;
        cleanup_lease struct lease *lease = NULL;
        struct pool_request request = {.member = i % 2 ? "ann" : NULL, .cancel_fd = -1};
        if (pool_acquire(f->pool, &request, &lease, &err) == 0)
            f->served += wire_alive(lease_channel(lease));
        else
            f->refused += err.kind == ERROR_BUSY;
    }
    return NULL;
}

static void a_crowd_is_served_or_refused_and_the_pool_returns_to_its_minimum(void **state)
{
    struct fixture *f = *state;
    f->settings.acquire_queue_max = CROWD / 2;
    f->settings.burst_idle_ttl_seconds = 0;
    open_pool(f, 2, 4);
    pthread_t threads[CROWD];
    for (size_t i = 0; i < CROWD; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, call_repeatedly, f), 0);
    for (size_t i = 0; i < CROWD; i++)
        pthread_join(threads[i], NULL);

    assert_int_equal(f->served + f->refused, CROWD * 20);
    assert_true(f->served > 0 && f->controller.creates >= f->served);
    assert_true(f->controller.most_alive <= 4);
    AWAIT(status_of(f, NULL, "idle") == 2 && f->controller.alive == 2);
}

static void dead_idle_workers_are_replaced_without_a_caller(void **state)
{
    struct fixture *f = *state;
    open_pool(f, 2, 2);
    assert_int_equal(pool_await_warm(f->pool, NO_DEADLINE, &f->err), 0);
    kill_guests(&f->controller);
    AWAIT(status_of(f, "evictions", "died") == 2 && status_of(f, NULL, "idle") == 2);
}

static void a_create_whose_reply_is_lost_is_found_and_deleted(void **state)
{
    struct fixture *f = *state;
    f->controller.lose_one_reply = true;
    open_pool(f, 0, 1);
    cleanup_lease struct lease *lease = NULL;
    assert_int_equal(acquire(f, &lease), 0);
    assert_int_equal(status_of(f, "evictions", "create_unconfirmed"), 1);
    assert_int_equal(f->controller.most_alive, 1);
}

static void failing_creates_are_reported_with_their_cause_until_they_mend(void **state)
{
    struct fixture *f = *state;
    f->controller.refuse = true;
    open_pool(f, 1, 1);
    assert_int_equal(pool_await_warm(f->pool, NO_DEADLINE, &f->err), -1);
    cleanup_lease struct lease *lease = NULL;
    assert_int_equal(acquire(f, &lease), -1);
    assert_int_equal(f->err.kind, ERROR_UNAVAILABLE);
    assert_non_null(strstr(f->err.message, "the disk is full"));
    assert_int_equal(pool_check_ready(f->pool, &f->err), -1);

    f->controller.refuse = false;
    AWAIT(pool_check_ready(f->pool, &f->err) == 0);
}

static void hang_up(void *context, size_t position)
{
    assert_int_equal(position, 1);
    close_fd(context);
}

static void a_caller_that_hangs_up_gives_up_its_ticket(void **state)
{
    struct fixture *f = *state;
    open_pool(f, 1, 1);
    cleanup_lease struct lease *first = NULL;
    assert_int_equal(acquire(f, &first), 0);

    int fds[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds), 0);
    cleanup_close int ours = fds[0];
    struct pool_request request = {.cancel_fd = ours, .on_queued = hang_up, .context = &fds[1]};
    cleanup_lease struct lease *second = NULL;
    assert_int_equal(pool_acquire(f->pool, &request, &second, &f->err), -1);
    assert_int_equal(f->err.kind, ERROR_CANCELLED);
    assert_int_equal(status_of(f, NULL, "queued"), 0);
}

static void heartbeats_keep_a_lease_while_a_wait_for_it_runs_out(void **state)
{
    struct fixture *f = *state;
    f->settings.lease_heartbeat_seconds = 1;
    f->settings.lease_ttl_seconds = 3;
    f->settings.acquire_wait_seconds = 4;
    open_pool(f, 1, 1);
    cleanup_lease struct lease *first = NULL;
    cleanup_lease struct lease *second = NULL;
    assert_int_equal(acquire(f, &first), 0);
    assert_int_equal(acquire(f, &second), -1);
    assert_int_equal(f->err.kind, ERROR_BUSY);
    assert_non_null(strstr(f->err.message, "SANDBOX_POOL_MAX_ALLOCATED"));
    assert_true(wire_alive(lease_channel(first)));
}

static void a_drained_pool_refuses_callers_and_builds_nothing(void **state)
{
    struct fixture *f = *state;
    open_pool(f, 1, 1);
    struct lease *lease = NULL;
    assert_int_equal(acquire(f, &lease), 0);
    pool_drain(f->pool);
    assert_true(wire_alive(lease_channel(lease)));
    pool_abort_leases(f->pool);
    assert_false(wire_alive(lease_channel(lease)));
    pool_release(&lease);
    assert_int_equal(acquire(f, &lease), -1);
    assert_int_equal(f->err.kind, ERROR_UNAVAILABLE);
    pool_close(TAKE(f->pool));
    assert_int_equal(f->controller.creates, 1);
}

static void a_guest_that_never_greets_delays_neither_others_nor_closing(void **state)
{
    struct fixture *f = *state;
    f->controller.mute = true;
    int64_t started = clock_now_ms();
    open_pool(f, 1, 2);
    AWAIT(f->controller.creates == 1);
    f->controller.mute = false;

    cleanup_json json_t *edit = json_pack("{si}", "warm_pool_min", 2);
    cleanup_json json_t *policy = NULL;
    assert_int_equal(pool_edit_policy(f->pool, edit, &policy, &f->err), 0);
    struct lease *lease = NULL;
    assert_int_equal(acquire(f, &lease), 0);
    pool_release(&lease);
    pool_close(TAKE(f->pool));
    assert_true(clock_now_ms() - started < PATIENCE_MS);
}

static void an_edit_that_cannot_be_saved_changes_nothing(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(scratch_open(&f->scratch), 0);
    open_pool(f, 0, 1);

    cleanup_json json_t *edit = json_pack("{si}", "pool_max_allocated", 2);
    cleanup_json json_t *policy = NULL;
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, before.rlim_max});
    int result = pool_edit_policy(f->pool, edit, &policy, &f->err);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_int_equal(result, -1);
    assert_int_equal(status_of(f, "policy", "version"), 1);
    assert_int_equal(status_of(f, "policy", "pool_max_allocated"), 1);
}

static int set_up(void **state)
{
    struct fixture *f = *state = calloc(1, sizeof *f);
    if (!f)
        return -1;
    pthread_mutex_init(&f->controller.mutex, NULL);
    return settings_load(&f->settings, NULL, (char *const[]){NULL}, &f->err);
}

static int tear_down(void **state)
{
    cleanup_free struct fixture *f = *state;
    pool_close(f->pool);
    scratch_close(&f->scratch);
    kill_guests(&f->controller);
    settings_free(&f->settings);
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_crowd_is_served_or_refused_and_the_pool_returns_to_its_minimum),
        TEST(dead_idle_workers_are_replaced_without_a_caller),
        TEST(a_create_whose_reply_is_lost_is_found_and_deleted),
        TEST(failing_creates_are_reported_with_their_cause_until_they_mend),
        TEST(a_caller_that_hangs_up_gives_up_its_ticket),
        TEST(heartbeats_keep_a_lease_while_a_wait_for_it_runs_out),
        TEST(a_drained_pool_refuses_callers_and_builds_nothing),
        TEST(a_guest_that_never_greets_delays_neither_others_nor_closing),
        TEST(an_edit_that_cannot_be_saved_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
